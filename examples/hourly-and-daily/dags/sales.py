"""Loads CSV files into SQLite. Each function replaces its own day or hour."""

import csv
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path

DATABASE = Path(__file__).resolve().parent.parent / "sales.db"
SCHEMA = """
create table if not exists rates (day text, currency text, euros text);
create table if not exists sales (hour text, id integer, euro_cents integer);
"""


@contextmanager
def transaction() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(DATABASE, timeout=60)) as database:
        database.executescript(SCHEMA)
        with database:
            yield database


def read_csv(path: str) -> list[dict[str, str]]:
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def load_rates(path: str, day: str) -> int:
    rates = [(day, row["currency"], row["euros"]) for row in read_csv(path)]
    with transaction() as database:
        database.execute("delete from rates where day = ?", [day])
        database.executemany("insert into rates values (?, ?, ?)", rates)
    return len(rates)


def convert_sales(path: str, day: str, hour: str) -> int:
    sales = read_csv(path)
    with transaction() as database:
        database.execute("delete from sales where hour = ?", [hour])
        query = "select currency, euros from rates where day = ?"
        rates = dict(database.execute(query, [day]))
        for sale in sales:
            euros = Decimal(sale["amount"]) * Decimal(rates[sale["currency"]])
            row = (hour, sale["id"], round(euros * 100))
            database.execute("insert into sales values (?, ?, ?)", row)
    return len(sales)
