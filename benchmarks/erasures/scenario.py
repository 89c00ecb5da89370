"""Insert a value into each location of a store that can contain it."""

from contextlib import contextmanager, suppress

from benchmarks.data import Clock
from edge_arm import InputError, MemoryBank, restore_backup, serialize_calendar

HIDDEN_TITLE = "Fertility clinic"


def corrupt_database(store):
    """Overwrite the database headers in `store`, so that the file fails to open but its text remains readable."""
    [database] = store.glob("*.duckdb")
    with database.open("r+b") as file:
        file.write(b"\xa5" * 12_288)


class PurgeScenario:
    """A store under construction. Each method in `INSERTERS` writes a variant of the value to one location."""

    def __init__(self, directory, stack):
        self.home_directory, self.notes, self._stack, self._clock = (
            directory / "home",
            directory / "notes",
            stack,
            Clock(),
        )
        self.notes.mkdir()
        self.unchanged_texts = []
        """Sentences that never contained the value and must remain unchanged."""
        self.surrounding_texts = []
        """Text adjacent to the value, which must remain after the value is redacted."""
        self.backups = []
        self.disk = self.home_directory / "disk"
        """The mount point of a second disk for the automatic backups."""
        self._open_bank()

    def _open_bank(self):
        self.bank = self._stack.enter_context(MemoryBank.open(self.home_directory / "store", clock=self._clock))

    def remember_text(self, text, **options):
        self._clock.advance(minutes=5)
        return self.bank.remember(text, **options)

    def _ingest_file(self, name, text):
        (self.notes / name).write_text(text)
        self.bank.ingest(self.notes)

    def insert_in_memory(self, variant):
        self.remember_text(f"The florist wanted {variant} for the tulips.")
        self.surrounding_texts += ["The florist wanted", "for the tulips"]

    def insert_in_long_message(self, variant):
        self.remember_text(f"The gutters need clearing. I scribbled {variant} on a napkin. Rhubarb grows by the fence.")
        self.unchanged_texts += ["The gutters need clearing.", "Rhubarb grows by the fence."]
        self.surrounding_texts += ["I scribbled", "on a napkin"]

    def insert_in_released_memory(self, variant):
        [memory] = self.remember_text(f"The plumber jotted {variant} under the sink.")
        self.bank.release(memory.id)
        self.surrounding_texts += ["The plumber jotted", "under the sink"]

    def insert_in_question(self, variant):
        self.bank.observe(f"Did I ever mention {variant} to you?", conversation="asking")

    def insert_in_reply(self, variant):
        self.bank.observe("What was on that slip of paper?", conversation="answering")
        self.bank.observe(f"It said {variant} in pencil.", role="assistant", conversation="answering")

    def insert_in_lesson(self, variant):
        [memory] = self.remember_text("The tin is on the top shelf.")
        self.bank.feedback(f"Where did I put {variant} again?", helpful=[memory.id])
        self.unchanged_texts.append(memory.text)

    def insert_in_note(self, variant):
        self._ingest_file(
            "house.md", f"The attic is insulated.\n\nThe joiner has {variant} on file.\n\nThe cellar floods.\n"
        )
        self.unchanged_texts += ["The attic is insulated.", "The cellar floods."]
        self.surrounding_texts += ["The joiner has", "on file"]

    def insert_in_table(self, variant):
        self._ingest_file("shops.csv", f'shop,detail\nbakery,sourdough\ncobbler,"{variant}"\ngrocer,quinces\n')
        self.unchanged_texts += ["sourdough", "quinces"]
        self.surrounding_texts.append("cobbler")

    def insert_in_file_name(self, variant):
        self._ingest_file(f"About {variant.rpartition('/')[2]} etc.md", "The hedge is trimmed in spring.\n")
        self.surrounding_texts.append("The hedge is trimmed in spring.")

    def insert_in_speaker(self, variant):
        self.remember_text("The choir meets in the crypt.", speaker=f"Caller {variant} (new)")
        self.surrounding_texts.append("The choir meets in the crypt.")

    def insert_in_conversation_name(self, variant):
        self.remember_text("The ferry takes ninety minutes.", conversation=f"About {variant} etc")
        self.surrounding_texts.append("The ferry takes ninety minutes.")

    def insert_in_list_item(self, variant):
        self.bank.observe(f"Add {variant} to my packing list.", conversation="packing")
        self.bank.observe("Add crampons to my packing list.", conversation="packing")
        self.bank.observe(f"Tick {variant} off the packing list.", conversation="packing")
        self.unchanged_texts.append("Add crampons to my packing list.")

    def insert_in_event(self, variant):
        self.bank.observe(f"Meeting about {variant} on Friday at 3pm.", conversation="planning")
        self.bank.observe("It has moved to 5pm.", conversation="planning")

    def insert_in_reminder(self, variant):
        self.bank.observe(f"Remind me in 10 minutes to write down {variant}.", conversation="reminding")
        self._clock.advance(minutes=15)
        self.bank.organizer.deliver_reminders()

    def insert_in_reference(self, variant):
        self.bank.observe(f"I told the vicar about {variant} last week.", conversation="referring")
        self.bank.observe("He was surprised by it.", conversation="referring")

    def insert_in_contact(self, variant):
        contacts = (("Odile Varga", f"She has {variant} in her diary"), ("Ruben Achterberg", "He tunes harpsichords"))
        lines = (
            f"BEGIN:VCARD\nVERSION:3.0\nFN:{name}\nNOTE:{_escape_commas(note)}\nEND:VCARD\n" for name, note in contacts
        )
        self._ingest_file("people.vcf", "".join(lines))
        self.unchanged_texts.append("He tunes harpsichords")

    def insert_in_calendar(self, variant):
        titles = (f"Hand over {variant} at the desk", "Bell ringing practice")
        events = (
            f"BEGIN:VEVENT\nUID:{uid}\nDTSTART:2025030{uid}T100000Z\nSUMMARY:{_escape_commas(title)}\nEND:VEVENT\n"
            for uid, title in enumerate(titles, 1)
        )
        self._ingest_file("diary.ics", f"BEGIN:VCALENDAR\nVERSION:2.0\n{''.join(events)}END:VCALENDAR\n")
        self.unchanged_texts.append("Bell ringing practice")

    def insert_in_deleted_paragraph(self, variant):
        self._ingest_file("garden.md", f"The pond has newts.\n\nThe gardener keeps {variant} in his van.\n")
        self.create_backup()
        (self.notes / "garden.md").write_text("The pond has newts.\n")
        self.bank.sync()
        self.unchanged_texts.append("The pond has newts.")

    def insert_in_password_export(self, variant):
        self._ingest_file(
            "vault.csv", f'name,username,login_password\nFerry tickets,odile,"{variant}"\nLibrary,odile,\n'
        )
        self.unchanged_texts.append("Library")
        self.surrounding_texts.append("Ferry tickets")

    def insert_in_labelled_note(self, variant):
        self._ingest_file("router.md", f"The router is in the hall.\n\nuser: admin\npwd: {variant}\n")
        self.unchanged_texts.append("The router is in the hall.")

    def insert_in_hidden_event(self, variant):
        for memory in self.bank.observe(f"{HIDDEN_TITLE} about {variant} on Thursday at 11am.", conversation="hiding"):
            self.bank.hide(memory.id)

    def insert_in_exports(self, variant):
        """Write unmasked exports that contain `variant` into the imported directory."""
        self.bank.observe(f"My cousin Ingrid is collecting {variant} on Saturday at 10am.", conversation="exporting")
        self._ingest_file("pantry.md", "The pantry has quinces.\n")
        (self.notes / "agenda.ics").write_bytes(serialize_calendar(self.bank.organizer.agenda(30), self.bank.now()))
        with (self.notes / "all.md").open("w") as output:
            self.bank.export(output, "markdown")
        # The parser may not tag a person.
        with suppress(InputError), (self.notes / "ingrid.md").open("w") as output:
            self.bank.export_person(output, "Ingrid")

    def back_up_to_second_disk(self, _variant=None):
        self.bank.configure(backups=self.disk)
        self._clock.advance(days=1)
        self.bank.consolidate()

    @contextmanager
    def unmount_disk(self):
        """Simulate an empty mount point, then remount the disk and run maintenance on exit."""
        unmounted_path = self.disk.rename(self.home_directory.with_name("unmounted"))
        self.disk.mkdir()
        yield
        self.disk.rmdir()
        unmounted_path.rename(self.disk)
        self.bank.consolidate()

    def create_backup(self, _variant=None):
        self.backups.append(self.bank.backup())

    def insert_in_corrupt_database(self, variant):
        self.create_backup()
        self.remember_text(f"The locksmith read {variant} aloud.")
        self._stack.close()
        corrupt_database(self.home_directory / "store")
        restore_backup(self.backups[-1], path=self.home_directory / "store")
        self._open_bank()


def _escape_commas(text):
    return text.replace(",", "\\,")


RESIDUAL_INSERTERS = (PurgeScenario.insert_in_deleted_paragraph, PurgeScenario.insert_in_corrupt_database)
INSERTERS = (
    PurgeScenario.insert_in_memory,
    PurgeScenario.insert_in_long_message,
    PurgeScenario.insert_in_released_memory,
    PurgeScenario.insert_in_question,
    PurgeScenario.insert_in_reply,
    PurgeScenario.insert_in_lesson,
    PurgeScenario.insert_in_note,
    PurgeScenario.insert_in_table,
    PurgeScenario.insert_in_file_name,
    PurgeScenario.insert_in_speaker,
    PurgeScenario.insert_in_conversation_name,
    PurgeScenario.insert_in_list_item,
    PurgeScenario.insert_in_event,
    PurgeScenario.insert_in_reminder,
    PurgeScenario.insert_in_reference,
    PurgeScenario.insert_in_contact,
    PurgeScenario.insert_in_calendar,
    PurgeScenario.insert_in_password_export,
    PurgeScenario.insert_in_labelled_note,
    PurgeScenario.insert_in_hidden_event,
    PurgeScenario.insert_in_exports,
    PurgeScenario.create_backup,
    *RESIDUAL_INSERTERS,
    PurgeScenario.back_up_to_second_disk,
)
