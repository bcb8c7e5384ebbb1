"""How far a `PitotDatasetTrigger` has come in its dataset's events, as kept in an Airflow variable."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

TRIGGER_CLASS = "airflow_provider_pitot.watcher.PitotDatasetTrigger"


@dataclass(frozen=True)
class Position:
    """The last event that has been dealt with. A watcher that has had none knows only when it first started."""

    seq: int | None
    stored_at: str | None

    def precedes(self, event: dict[str, Any]) -> bool:
        """Returns whether the event is new. The time also finds those of a new store, whose numbers start again."""
        if self.seq is not None and event["seq"] > self.seq:
            return True
        return self.stored_at is not None and parse_time(event["stored_at"]) > parse_time(self.stored_at)

    def to_text(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_text(cls, text: str) -> "Position":
        return cls(**json.loads(text))


def variable_prefix(dataset: str) -> str:
    """Returns how the names of a dataset's positions begin. A dataset's own name may not fit a variable's."""
    return f"pitot_watcher_{digest(dataset)}_"


def variable_name(dataset: str, conn_id: str) -> str:
    return variable_prefix(dataset) + digest(conn_id)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def parse_time(text: str) -> datetime:
    """Reads an RFC 3339 time. Python 3.10 knows no `Z`, and needs a fraction of exactly three or six digits."""
    with_microseconds = re.sub(r"\.(\d+)", lambda fraction: f".{fraction[1][:6]:0<6}", text)
    return datetime.fromisoformat(with_microseconds.replace("Z", "+00:00"))
