"""Salted hashes of erased text, which stop an import or a restore from reintroducing it."""
