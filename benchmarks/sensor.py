"""What a sensor costs its computer: writes to the card, and watching a folder of many files. Linux only."""

import argparse
import re
import tempfile
import time
from contextlib import closing
from pathlib import Path

from stapes.codecs.container import Record
from stapes.edge.clock import Clock
from stapes.edge.outbox.database import Store
from stapes.edge.outbox.queue import Outbox, QueuedClip
from stapes.edge.sources.folder_progress import FileProgress, FileStamp, FolderProgress
from stapes.edge.sources.folder_scan import FolderScanner


def _own(file: str, name: str) -> int:
    return int(re.findall(rf"{name}:\s+(\d+)", Path("/proc/self", file).read_text())[0])


def writes(store: Store, clips: int = 600) -> None:
    outbox, before = Outbox(store, 10**8, Clock(), "0" * 12), _own("io", "wchar")
    for sequence in range(clips):
        outbox.add([QueuedClip(Record(bytes(51), 1, sequence, None, 0, 10))])
        if sequence % 6 == 5:
            outbox.forget(outbox.oldest(6, 10**6))
    print(f"written for each clip, in batches of six: {(_own('io', 'wchar') - before) / clips / 1e3:.1f} kB")


def watching(store: Store, folder: Path, files: int) -> None:
    folder_progress = FolderProgress(store, folder)
    folder.mkdir()
    with store.transaction():
        for index in range(files):
            name = f"recorder_{index:09d}.wav"
            (folder / name).touch()
            mark = index.to_bytes(16)
            folder_progress.save(name, FileProgress(*FileStamp.at(folder / name), mark, mark, 10, done=True))
    before = _own("status", "VmRSS")
    scanner = FolderScanner(folder, folder_progress, 10, print)
    for kind in ("examining", "listing"):
        began = time.process_time()
        scanner.scan()
        print(f"{kind} {files:,} files: {time.process_time() - began:.2f} s of CPU")
    print(f"peak memory for them: {(_own('status', 'VmHWM') - before) / 1e3:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    with tempfile.TemporaryDirectory() as scratch, closing(Store(Path(scratch, "outbox"))) as opened:
        writes(opened)
        watching(opened, Path(scratch, "recordings"), parser.parse_args().files)
