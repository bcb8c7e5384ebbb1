"""The constructs that a native task's templates may use.

Each construct is a Jinja expression, in which a name in capitals is a hole. A hole is filled by a literal from
`CHOICES`, or by an expression of one of the types that `HOLES` gives it. KEY is any attribute that a dict lacks, TASK and
XCOM_KEY are literal texts, and FORMAT and TOKENS are patterns of dates.
"""

# `data` is any JSON value, or a key that is missing. `date` is pendulum's, and `moment` and `naive` are Python's own.
HOLES = {
    "TEXT": "text",
    "INT": "int",
    "FLOAT": "float",
    "LIST": "list",
    "DATA": "data",
    "DATE": "date",
    "SPAN": "span",
    "SHIFT": "span shift",
    "DAY": "day",
    "NAIVE": "naive",
    "INSTANT": "date moment naive",
    "DS": "text data lazy",
    "LAZY": "lazy",
    "COUNT": "int data",
    "WORDS": "text data",
    "ITEMS": "list data",
    "VALUE": "text int float bool none list data",
    # A fallback that is a missing key would be an error in Airflow, and None in Pitot.
    "FALLBACK": "text int float bool none list",
    "PRINTED": "text int float bool none list data date moment naive day lazy",
}
CHOICES = {
    "UNITS": "years months weeks days hours minutes seconds",
    "FIXED_UNITS": "weeks days hours minutes seconds",
    "FIELD": "month day hour minute second microsecond",
    "PERIOD": "year month week day hour minute",
}
# A FORMAT may have these directives, and TOKENS may have these runs of letters.
DIRECTIVES = "%Y %y %m %d %H %M %S %f %j %a %A %b %B %F %T %z %V %u %w %-d %-m %%"
DATE_TOKENS = "YYYY YY MM M DD D HH H mm ss MMM MMMM ddd dddd"
# Python prints earlier years without their leading zeros.
YEARS = range(1900, 2200)
# The formats that text may be read by.
INPUT_FORMATS = ("%Y-%m-%d", "%Y%m%d", "%Y-%m-%dT%H:%M:%S", "%Y%m%dT%H%M%S")

# The constructs by the type of their value. They are separated by semicolons and line ends.
EXPRESSIONS = {
    "text": """
        ds; ds_nodash; ts; ts_nodash; ts_nodash_with_tz; run_id; task_instance_key_str
        dag.dag_id; dag_run.dag_id; dag_run.run_id; task.task_id; task.dag_id; task.owner
        ti.task_id; ti.dag_id; ti.run_id; task_instance.task_id; task_instance.dag_id; task_instance.run_id
        var.value.KEY; var.value.get(TEXT, TEXT)
        macros.ds_add(DS, COUNT); macros.ds_format(DS, INPUT_FORMAT, FORMAT); macros.json.dumps(VALUE)
        INSTANT.strftime(FORMAT); INSTANT.isoformat(); DAY.strftime(FORMAT); DAY.isoformat()
        DATE.format(TOKENS); DATE.to_date_string(); DATE.to_datetime_string(); DATE.to_iso8601_string()
        INSTANT | ds; INSTANT | ds_nodash; DATE | ts; DATE | ts_nodash; DATE | ts_nodash_with_tz
        PRINTED ~ PRINTED; TEXT + WORDS; DATA + TEXT; TEXT if VALUE else TEXT
        TEXT[INT]; TEXT[INT:INT]; TEXT[:INT]; TEXT[INT:]; LIST[INT]
        WORDS.upper(); WORDS.lower(); WORDS.strip(); WORDS.strip(TEXT); WORDS.lstrip(TEXT); WORDS.rstrip(TEXT)
        WORDS.replace(TEXT, TEXT); WORDS.zfill(INT); TEXT.join(ITEMS)
        VALUE | upper; VALUE | lower; VALUE | trim; VALUE | string; VALUE | replace(TEXT, TEXT)
        ITEMS | join; ITEMS | join(TEXT); LIST | first; LIST | last; TEXT | urlencode
        '%02d' % INT; '%02d' | format(INT); '{:02d}'.format(INT)
    """,
    # Markup escapes what is added to it, so it is only printed.
    "markup": "VALUE | safe; VALUE | tojson",
    "int": """
        ti.try_number; task_instance.try_number; task.retries; loop.index; loop.index0
        INSTANT.year; INSTANT.FIELD; DAY.year; DAY.month; DAY.day; INSTANT.weekday(); INSTANT.isoweekday(); DATE.int_timestamp
        -INT; INT + INT; INT - INT; INT * INT; INT // INT; INT % INT
        VALUE | int; TEXT | length; ITEMS | length
    """,
    "float": "DATE.timestamp(); SPAN.total_seconds()",
    "bool": """
        loop.first; loop.last; not VALUE; VALUE == VALUE; VALUE != VALUE
        INT < INT; INT <= INT; INT > INT; INT >= INT; TEXT < TEXT; TEXT > TEXT; TEXT <= TEXT; TEXT >= TEXT
        TEXT in TEXT; TEXT in ITEMS; TEXT not in TEXT; TEXT not in ITEMS
        WORDS.startswith(TEXT); WORDS.endswith(TEXT); DATA is defined; DATA is none; DATA is string
    """,
    "list": "WORDS.split(); WORDS.split(TEXT); WORDS.rsplit(TEXT, INT); [TEXT]; [TEXT, TEXT]; [TEXT, TEXT, TEXT]",
    "data": """
        params.KEY; params[TEXT]; params.get(TEXT); params.get(TEXT, FALLBACK); dag_run.conf
        var.json.KEY; conn.KEY.host; conn.KEY.login; conn.KEY.schema; conn.KEY.port; conn.KEY.extra_dejson
        ti.xcom_pull(TASK); ti.xcom_pull(task_ids=TASK); ti.xcom_pull(TASK, key=XCOM_KEY)
        ti.xcom_pull(task_ids=TASK, key=XCOM_KEY); task_instance.xcom_pull(TASK); task_instance.xcom_pull(task_ids=TASK)
        task_instance.xcom_pull(TASK, key=XCOM_KEY); task_instance.xcom_pull(task_ids=TASK, key=XCOM_KEY)
        task_instance.xcom_pull(task_ids=TASK, dag_id=OWN_DAG, key=XCOM_KEY)
        DATA.KEY; DATA[TEXT]; DATA[INT]; DATA[INT:INT]; DATA[:INT]; DATA[INT:]; DATA.get(TEXT)
        DATA.get(TEXT, FALLBACK)
        DATA + INT; DATA - INT; DATA | first; DATA | last
        DATA | default(VALUE); DATA | default(VALUE, true); VALUE or VALUE; VALUE and VALUE; VALUE if VALUE else VALUE
    """,
    "date": """
        logical_date; data_interval_start; data_interval_end
        DATE.add(UNITS=INT); DATE.subtract(UNITS=INT); DATE.replace(FIELD=INT); DATE.set(FIELD=INT)
        DATE.start_of(PERIOD); DATE.end_of(PERIOD); DATE.in_timezone(ZONE); DATE.in_tz(ZONE)
        DATE + SHIFT; DATE - SHIFT
    """,
    "moment": "dag_run.logical_date; dag_run.data_interval_start; dag_run.data_interval_end",
    "naive": """
        macros.datetime(YEAR, INT, INT); macros.datetime.strptime(WORDS, INPUT_FORMAT); NAIVE + SHIFT; NAIVE - SHIFT
    """,
    "day": "INSTANT.date()",
    "span": "macros.timedelta(INT); macros.timedelta(FIXED_UNITS=INT)",
    "shift": "macros.dateutil.relativedelta.relativedelta(UNITS=INT)",
}
# Only a file for Airflow 2 has these.
OLD_EXPRESSIONS = {
    "text": "LAZY[INT:INT]; LAZY[:INT]; LAZY[INT:]; LAZY.replace(TEXT, TEXT); LAZY | replace(TEXT, TEXT)",
    # Airflow 2 gives these as proxies, which pass for text only in some places.
    "lazy": """
        yesterday_ds; yesterday_ds_nodash; tomorrow_ds; tomorrow_ds_nodash
        next_ds; next_ds_nodash; prev_ds; prev_ds_nodash
    """,
    "date": "execution_date; next_execution_date; prev_execution_date",
}
# The tags, as Jinja's parser names them.
STATEMENTS = ("If", "For", "Assign")


def listed(table: dict[str, str]) -> dict[str, str]:
    """Returns the type of each construct of a table."""
    pieces = ((piece.strip(), kind) for kind, text in table.items() for piece in text.replace("\n", ";").split(";"))
    return {construct: kind for construct, kind in pieces if construct}
