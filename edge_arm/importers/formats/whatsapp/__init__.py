"""Parse WhatsApp chat exports."""
