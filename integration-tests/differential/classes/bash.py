"""Draws a BashOperator."""

from collections.abc import Callable
from datetime import timedelta

from ..case import DS, Case

SCRIPTS = (
    "true",
    "echo first; echo last",
    "echo out; echo err >&2",
    "echo last; echo",
    "printf 'no line end'",
    "printf '  padded \\t\\r\\n'",
    "printf 'one\\rtwo\\n'",
    "printf 'bad \\377 byte\\n'",
    "echo '{\"rows\": 5}'",
    "echo 12",
    "head -c 300000 /dev/zero | tr '\\0' x",
    "ls -A | wc -l",
    "false; echo goes on",
    "false | true",
    "cat <<END\nfrom a here document\nEND\n",
    "(sleep 1.5; echo one >> OUT) & (sleep 2; echo two >> OUT; echo late) &",
    "echo $AIRFLOW_CTX_DAG_ID $AIRFLOW_CTX_TASK_ID $AIRFLOW_CTX_DAG_RUN_ID $AIRFLOW_CTX_TRY_NUMBER",
    "echo $AIRFLOW_CTX_DAG_OWNER $AIRFLOW_CTX_DAG_EMAIL $AIRFLOW_CTX_LOGICAL_DATE/$AIRFLOW_CTX_EXECUTION_DATE",
    "echo $INHERITED",
    "yes | head -n 1",
    f"echo {DS}",
)
USES = (
    'for word in VALUE; do echo "[$word]" >> OUT; done',
    "printf '<%s>' VALUE",
    "printf '<%s>' \"VALUE\"",
    "printf '<%s>' 'before VALUE after'",
    'word="VALUE"; echo "$word"',
    "cat <<END\nVALUE\nEND",
    "echo $(echo VALUE | wc -w)",
)
VALUES = ("word", "a b  c", "in/2026-03-01/x.csv", "", "-n", "größe", 7, -1.5, None, True)
WITH_SYNTAX = ("$INHERITED", "it's", '"a b"', "a; echo b", "{1,2}", "a\\tb", "two\necho lines", ["a", "b"])
ENDINGS = {"exit 1": "failed", "exit 99": None, "exit 3": None, "kill -9 $$": "failed", "no-such-program": "failed"}


def fixed(case: Case) -> str:
    return case.pick(*SCRIPTS)


def spliced(case: Case) -> str:
    value = case.pick(*VALUES, *WITH_SYNTAX)
    case.expected = None if value in WITH_SYNTAX else case.expected
    return case.pick(*USES).replace("VALUE", f"{{{{ {case.expression(value)} }}}}")


def looped(case: Case) -> str:
    items = case.expression(case.pick(["a", "b c"], [1, 2], []))
    return case.pick(
        f"{{% for item in {items} %}}\necho {{{{ item }}}} >> OUT\n{{% endfor %}}\ntrue",
        f"printf '<%s>' {{{{ {items} | join(' ') }}}}",
        f'echo "{{{{ {items} }}}}"',
    )


def with_env(case: Case) -> str:
    text = case.pick("plain", f"day {DS}", "it's $HOME; `id`", "two\nlines", "")
    case.arguments["env"] = {"GIVEN": case.odd_output() if case.chance(0.15) else case.spell(text)}
    case.arguments |= case.some({"append_env": True}, 0.5)
    return 'echo "$GIVEN|$INHERITED|$AIRFLOW_CTX_TASK_ID" | tee -a OUT'


def with_cwd(case: Case) -> str:
    name = case.pick("work", "with space", "missing")
    case.before += [
        lambda: case.world.write(f"{case.folder}/work/"),
        lambda: case.world.write(f"{case.folder}/with space/"),
    ]
    case.arguments["cwd"] = case.spell(f"{case.folder}/{name}")
    case.expected = "failed" if name == "missing" else case.expected
    return "pwd"


def draw(case: Case) -> None:
    case.situation = case.pick("met", "met", "met", "met", "error", "retry", "overdue")
    case.expected = "failed" if case.situation == "overdue" else "success"
    body: Callable[[Case], str] = case.pick(fixed, fixed, spliced, spliced, looped, with_env, with_cwd)
    out = f"{case.folder}/out"
    script = body(case).replace("OUT", out)
    if case.conf:
        # Either way of running may refuse text from a conf. That is no part of Airflow, so it gets a single try.
        case.situation = "met"
        case.expected = None
        case.arguments["retries"] = 0
    case.before.append(lambda: case.world.write(out))
    case.effects["written"] = lambda: case.world.lines(out)
    if case.situation == "error":
        ending = case.pick(*ENDINGS)
        case.expected = ENDINGS[ending]
        script = f"echo before\n{ending}" if "&" in script else f"{script}\n{ending}"
        case.arguments |= case.some({"skip_on_exit_code": case.pick(3, [3, 4], None)}, 0.6)
    elif case.situation == "retry":
        script = f"test {{{{ ti.try_number }}}} -gt 1 || exit 1\n{script}"
    elif case.situation == "overdue":
        case.arguments["execution_timeout"] = timedelta(seconds=2)
        script = "echo before; sleep 100"
    elif body is fixed and case.chance(0.2):
        case.arguments["bash_command"] = (
            case.spell("echo from a task", "output") if case.chance(0.7) else case.odd_output()
        )
        if case.world.airflow == 2:
            case.must_stay_in_python = True
            case.expected = None
        return
    if case.chance(0.15):
        case.side_files[f"{case.place}.sh"] = f"{script}\n"
        script = f"{case.place}.sh"
    case.arguments["bash_command"] = script
