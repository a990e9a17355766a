"""CloudTrail records from a file, in any of the wrappings that AWS and its tools give them."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from undrift.aws.clients import Json
from undrift.kinds.events import Record, read_record
from undrift.model.resource import Refused

MAX_BYTES = 64 * 2**20  # After decompression. CloudTrail keeps a log file under 50 MB.
# Parsed, each takes up to 200 bytes. 64 MiB of real records have fewer of them than this.
MAX_BRACKETS = 2_000_000
MAX_COMMAS = 4_000_000
GZIP = b"\x1f\x8b"
CSV = re.compile(r'[\w" ,]*Event (time|name)"?,')  # The header of the console's other download.
BLANK = re.compile(r"\s*")


def read_records(path: Path) -> list[Record]:
    records: list[Record] = []
    try:
        for document in _documents(_text(path)):
            for data in _unwrapped(document):
                try:
                    records.append(read_record(data))
                except Refused as refusal:
                    raise Refused(f"record {len(records) + 1}: {refusal}") from None
    except json.JSONDecodeError as error:
        raise Refused(f"{path}:{error.lineno}: not JSON: {error.msg} (column {error.colno})") from None
    except UnicodeDecodeError:
        raise Refused(f"{path}: not UTF-8 text: save it as UTF-8") from None
    except RecursionError:
        raise Refused(f"{path}: nested too deeply to be CloudTrail's") from None
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise Refused(f"{path}: a damaged gzip file: {error}") from None
    except ValueError as error:
        raise Refused(f"{path}: {error}") from None
    return records


def _text(path: Path) -> str:
    with path.open("rb") as file:
        # Browsers unpack a log file and keep its name, so the content decides. A bomb is never read to its end.
        data = (gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP) else file).read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise Refused(f"it holds more than the limit of {MAX_BYTES // 2**20} MiB")
    if data.count(b"[") + data.count(b"{") > MAX_BRACKETS or data.count(b",") > MAX_COMMAS:
        raise Refused(f"it holds more than the limit of {MAX_BRACKETS:,} brackets or {MAX_COMMAS:,} commas: split it")
    text = data.decode(json.detect_encoding(data))
    if CSV.match(text):
        raise Refused("this is CloudTrail's CSV, which lacks the calls' parameters: choose Download as JSON instead")
    return text


def _documents(text: str) -> Iterator[object]:
    """One JSON value, or several in a row, as in JSON lines."""
    decoder, text = json.JSONDecoder(), text.rstrip()
    end = 0
    while True:
        blank = BLANK.match(text, end)
        document, end = decoder.raw_decode(text, blank.end() if blank else end)
        yield document
        if end == len(text):
            return


def _unwrapped(value: object) -> Iterator[Json]:
    match value:
        case list(inner) | {"Records": list(inner)} | {"Events": list(inner)}:
            for each in inner:
                yield from _unwrapped(each)
        case {"CloudTrailEvent": str(text)}:  # From `aws cloudtrail lookup-events`.
            yield from _unwrapped(json.loads(text))
        case {"detail": dict(record), **envelope}:
            yield {"recipientAccountId": envelope.get("account"), "awsRegion": envelope.get("region")} | record
        case _:
            yield value if isinstance(value, dict) else {}
