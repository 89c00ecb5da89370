from concurrent.futures import ThreadPoolExecutor

from edge_arm import MemoryBank
from tests.storage.file_inspection import generate_notes, list_memory_texts, process_context, run_in_child_process


def remember_lines(path, lines):
    with MemoryBank.open(path) as bank:
        for line in lines:
            bank.remember(line)


def remember_and_purge_lines(path, lines):
    with MemoryBank.open(path) as bank:
        for line in lines:
            assert bank.purge(bank.remember(line)[0].id).verified


def test_open_bank_sees_writes_from_other_process(bank):
    assert run_in_child_process(remember_lines, bank.path, ["The boiler is serviced by Halden Heating."]) == 0
    assert "Halden" in bank.search("who services the boiler?")[0].memory.text


def test_configure_does_not_hide_next_write_from_other_bank(bank):
    with MemoryBank.open() as other_bank:
        other_bank.remember("The van is blue.")
        bank.configure(profile="conservative")
        other_bank.remember("The ladder is in the shed.")
        assert len(list_memory_texts(bank)) == 2
        assert other_bank.stats().profile == "conservative"


def test_concurrent_create_write_and_rewrite_lose_no_data(home_directory):
    path = home_directory / "store"
    jobs = [
        (remember_lines, generate_notes(0, 10)),
        (remember_lines, generate_notes(10, 10)),
        (remember_and_purge_lines, ["My PIN is 48213.", "Zed owes me £7310."]),
    ]
    children = [process_context.Process(target=job, args=(path, lines)) for job, lines in jobs]
    for child in children:
        child.start()
    for child in children:
        child.join(120)
    assert [child.exitcode for child in children] == [0, 0, 0]
    with MemoryBank.open() as bank:
        assert sorted(list_memory_texts(bank)) == sorted(generate_notes(0, 20))


def test_bank_is_thread_safe(bank):
    def remember_and_search(line):
        [memory] = bank.remember(line)
        assert memory.id in [hit.memory.id for hit in bank.search(line)]
        bank.stats()
        return memory.id

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(remember_and_search, generate_notes(0, 16)))) == 16


def test_ids_are_never_reused(bank):
    [first_memory] = bank.remember("The van is blue.")
    bank.purge(first_memory.id)
    with MemoryBank.open() as other_bank:
        assert other_bank.remember("The ladder is in the shed.")[0].id > first_memory.id


def test_initial_index_load_reports_progress_and_refresh_does_not(bank, monkeypatch):
    monkeypatch.setattr("edge_arm.retrieval.index.manager._REPLAY_BATCH_SIZE", 2)
    bank.remember("I keep bees. My van is blue. Mum lives in Hull.")
    progress_updates = []
    with MemoryBank.open(progress=lambda _, done, total: progress_updates.append((done, total))) as other_bank:
        bank.remember("Ines is 7. Maud is 4. The gate code is 1190.")
        assert (len(list_memory_texts(other_bank)), progress_updates) == (6, [(2, 3), (3, 3)])
