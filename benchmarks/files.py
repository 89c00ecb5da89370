"""Growth of import time and RAM with ten times the events, contacts or rows. No data set is required."""

import subprocess
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path
from random import Random

from benchmarks.data import print_metrics

BASE_RECORD_COUNT = 1000
IMPORT_SCRIPT = """
import resource, sys, time
from edge_arm import MemoryBank
with MemoryBank.open(sys.argv[1] + ".store") as bank:
    began = time.process_time()
    added = bank.ingest(sys.argv[1]).added
    print(added, time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def generate_records(record_count):
    rng = Random(0)
    for index in range(record_count):
        name = " ".join("".join(rng.choice("bdklmnrst") + rng.choice("aeiou") for _ in range(3)) for _ in "ab")
        yield index, name.title(), date(2015, 1, 1) + timedelta(index * 4000 // record_count)


def build_calendar(record_count):
    events = (
        f"BEGIN:VEVENT\nUID:{index}\nDTSTART;TZID=Europe/London:{day:%Y%m%d}T100000\n"
        f"DURATION:PT1H\nSUMMARY:Meet {name}\n" + "RRULE:FREQ=WEEKLY;COUNT=10\n" * (index % 10 == 0) + "END:VEVENT\n"
        for index, name, day in generate_records(record_count)
    )
    return f"BEGIN:VCALENDAR\n{''.join(events)}END:VCALENDAR\n"


def build_contacts(record_count):
    return "".join(
        f"BEGIN:VCARD\nVERSION:3.0\nFN:{name}\nTEL:0770{index:07}\nEND:VCARD\n"
        for index, name, _ in generate_records(record_count)
    )


def build_statement(record_count):
    return "Date,Shop,Amount\n" + "".join(
        f"{day},{name},-{index % 90}.50\n" for index, name, day in generate_records(record_count)
    )


def measure_import(path, text):
    path.write_text(text)
    process = subprocess.run([sys.executable, "-c", IMPORT_SCRIPT, path], capture_output=True, text=True, check=True)
    return list(map(float, process.stdout.split()))


if __name__ == "__main__":
    for build_file, suffix in ((build_calendar, "ics"), (build_contacts, "vcf"), (build_statement, "csv")):
        with tempfile.TemporaryDirectory() as directory:
            small_metrics, large_metrics = (
                measure_import(Path(directory, f"{record_count}.{suffix}"), build_file(record_count))
                for record_count in (BASE_RECORD_COUNT, 10 * BASE_RECORD_COUNT)
            )
        print_metrics(
            build_file.__name__.removeprefix("build_"),
            added=int(large_metrics[0]),
            cpu_s=large_metrics[1],
            time=large_metrics[1] / small_metrics[1],
            RAM=large_metrics[2] / small_metrics[2],
        )
