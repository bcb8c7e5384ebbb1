"""Invents a song catalog and hourly plays, and uploads them to the bucket `music`.

Reads AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
"""

import argparse
import json
import random
import sys
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from bucket import Bucket, UploadError

Record = dict[str, object]

SONGS, ARTISTS, USERS = 60, 12, 25
ADJECTIVES = ["Blue", "Électrique", "Golden", "Midnight", "Restless", "Winter's"]
NOUNS = ["Avenue", "Echo", "Harbour", "Lantern", "Orchard", "Signal"]
NAMES = ["Amara", "Björn", "Chen", "Dara", "Inés", "Noor", "Tomás"]
CITIES = ["Kraków", "Lagos", "Montréal", "Osaka", "Portland, OR"]


def catalog(seed: int) -> Iterator[Record]:
    dice = random.Random(seed)
    names = [f"The {first} {second}s" for first in ADJECTIVES for second in NOUNS]
    artists = dice.sample(names, ARTISTS)
    for song in range(SONGS):
        artist = dice.randrange(ARTISTS)
        yield {
            "song_id": song,
            "title": f"{dice.choice(ADJECTIVES)} {dice.choice(NOUNS)}",
            "year": dice.choice([None, *range(2015, 2026)]),
            "seconds": round(dice.uniform(120, 360), 2),
            "artist_id": artist,
            "artist_name": artists[artist],
        }


def plays(seed: int, hour: datetime) -> Iterator[Record]:
    # Seeded by the hour too, so that a file does not depend on which others are made.
    dice = random.Random(f"{seed} {hour.isoformat()}")
    seconds = sorted(dice.sample(range(3600), dice.randint(80, 160)))
    for number, second in enumerate(seconds):
        user = dice.randrange(USERS)
        yield {
            "play_id": f"{hour:%Y%m%d%H}-{number}",
            "played_at": (hour + timedelta(seconds=second)).isoformat(),
            "song_id": dice.randrange(SONGS),
            "user_id": user,
            "user_name": NAMES[user % len(NAMES)],
            "level": dice.choice(["free", "paid"]),
            "city": dice.choice(CITIES),
        }


def json_lines(records: Iterable[Record]) -> bytes:
    lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    return "".join(lines).encode()


def utc_hour(text: str) -> datetime:
    return datetime.strptime(text, "%Y-%m-%dT%H").replace(tzinfo=UTC)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--start", type=utc_hour, default="2026-03-01T00")
    parser.add_argument("--hours", type=int, default=6)
    parser.add_argument("--seed", type=int, default=7)
    arguments = parser.parse_args()

    bucket = Bucket.from_environment("music")
    bucket.create()
    bucket.put("catalog/songs.jsonl", json_lines(catalog(arguments.seed)))
    for offset in range(arguments.hours):
        hour = arguments.start + timedelta(hours=offset)
        key = f"plays/{hour:%Y/%m/%d/%H}.jsonl"
        bucket.put(key, json_lines(plays(arguments.seed, hour)))
        print(f"wrote s3://{bucket.name}/{key}")


if __name__ == "__main__":
    try:
        main()
    except UploadError as error:
        sys.exit(str(error))
