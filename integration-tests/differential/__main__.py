"""The differential test. Run it in integration-tests, with a Python that has boto3, psycopg2 and Jinja:

    python -m differential run --pitot PROGRAM --python AIRFLOWS_PYTHON --s3 MOTO_URL --postgres URL \\
        --gcs EMULATORS_URL --azure AZURITES_URL --cloud-packages FOLDER
    python -m differential coverage

`run` exits with 1 if a native task and Airflow's class differ. `coverage` does so if a listed thing is never drawn.
"""

import argparse
import collections
import json
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import classes, coverage, dag_file, sweep
from .clouds import Clouds
from .comparison import Comparison
from .pitot import Pitot
from .recorder import Recorder
from .world import World

ASK_AIRFLOW = """
import json, importlib.metadata as metadata
names = {package.name.replace('_', '-') for package in metadata.distributions()}
providers = [name for name in ('postgres', 'mysql', 'sqlite') if f'apache-airflow-providers-{name}' in names]
print(json.dumps([int(metadata.version('apache-airflow')[0]), providers]))
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("coverage")
    run = commands.add_parser("run")
    for name in ("--pitot", "--python", "--s3", "--postgres", "--gcs", "--azure"):
        run.add_argument(name, required=True)
    run.add_argument("--cloud-packages", required=True, help="a folder with the providers for Google and Azure")
    run.add_argument("--mysql", help="a MySQL or MariaDB, used if Airflow's side has the provider")
    run.add_argument("--seed", type=int, default=1)
    run.add_argument("--cases", type=int, default=len(classes.ROUND))
    run.add_argument("--templates", type=int, default=240)
    run.add_argument("--only", nargs="+", default=[], help="the classes, or the numbers of the cases, to run")
    run.add_argument("--at-once", type=int, default=6)
    run.add_argument("--keep", action="store_true", help="keep the folder with the DAG files and Pitot's state")
    return parser.parse_args()


def check_coverage() -> list[str]:
    """Draws many cases, and runs none."""
    root = Path("/nowhere")
    databases = {name: f"{name}://user@host:1/base" for name in ("postgres", "mysql", "sqlite")}
    worlds = [World(root, airflow, Pitot(), Recorder(root, "", Clouds()), databases) for airflow in (2, 3)]
    cases = [classes.draw(1, number, dag_file.NATIVE, world) for world in worlds for number in range(4000)]
    unused = coverage.unused(cases, [one for world in worlds for one in sweep.sweeps(1, 600, world)])
    return [f"never drawn: {entry}" for entry in unused]


def make_world(options: argparse.Namespace, root: Path) -> World:
    airflow, providers = json.loads(subprocess.check_output([options.python, "-c", ASK_AIRFLOW]))
    urls = {"postgres": options.postgres, "mysql": options.mysql, "sqlite": "sqlite://"}
    recorder = Recorder(root, options.s3, Clouds(options.gcs, options.azure))
    world = World(root, airflow, Pitot(), recorder, {name: urls[name] for name in providers if urls[name]})
    world.recorder.start()
    for folder in ("seen/", "places/", "dags/"):
        world.write(folder)
    shutil.copy(Path(__file__).with_name("witness.py"), root / "dags")
    world.write("dags/.airflowignore", "witness.py\n")
    # The client is made here, since making it is not safe in several threads at once.
    world.s3.list_buckets()
    return world


def comparison_of(seed: int, number: int, world: World) -> Comparison:
    sides = [classes.draw(seed, number, side, world) for side in (dag_file.REFERENCE, dag_file.NATIVE)]
    arguments = sides[0].arguments
    if "timeout" in arguments and arguments.get("mode", "poke") == "poke" and number % 4 == 0:
        sides.append(classes.draw(seed, number, dag_file.RESCHEDULED, world))
    return Comparison(sides)


def environment(world: World, comparisons: list[Comparison]) -> dict[str, str]:
    sides = [side for comparison in comparisons for side in comparison.sides if side.connection]
    return {
        "DIFFERENTIAL_ROOT": str(world.root),
        "DIFFERENTIAL_AIRFLOW": str(world.airflow),
        "INHERITED": "from the environment",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": world.recorder.url(),
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "key-of-the-environment",
        "AWS_SECRET_ACCESS_KEY": "secret-of-the-environment",
        # The recorder stands in for every server of Google and Azure that a default leads to.
        "STORAGE_EMULATOR_HOST": world.recorder.url(),
        "GCE_METADATA_HOST": world.recorder.url().removeprefix("http://"),
        "GCE_METADATA_IP": world.recorder.url().removeprefix("http://"),
        "AZURE_POD_IDENTITY_AUTHORITY_HOST": world.recorder.url(),
        "AZURE_AUTHORITY_HOST": world.recorder.url("https"),
        **sweep.environment(),
        **{f"PITOT_CONN_{side.place.upper()}": json.dumps(side.connection) for side in sides},
    }


def report(trial: Comparison | sweep.Sweep) -> list[str]:
    if not (differences := trial.differences()):
        return []
    lines = [trial.file, *differences]
    if isinstance(trial, Comparison):
        case = trial.sides[1]
        lines[0] += f": {case.kind}, {case.situation}"
        lines += [
            f"{case.arguments}",
            f"XComs {case.xcoms} {case.returned}, conf {case.conf}, params {case.params}, {case.connection}",
        ]
    print("\n  ".join(lines), flush=True)
    return [f"differs: {trial.file}"]


def run(options: argparse.Namespace, root: Path) -> list[str]:
    world = make_world(options, root)
    numbers = [
        number
        for number in range(options.cases)
        if not options.only or {str(number), classes.kind_of_case(number)} & set(options.only)
    ]
    comparisons = [comparison_of(options.seed, number, world) for number in numbers]
    trials: list[Comparison | sweep.Sweep] = [*comparisons, *sweep.sweeps(options.seed, options.templates, world)]
    for trial in trials:
        trial.write()
    variables = environment(world, comparisons) | {"PYTHONPATH": options.cloud_packages}
    running = world.pitot.running(options.pitot, options.python, root, variables)
    # Under a short execution_timeout, what Airflow's class gets done depends on its share of the machine.
    hurried = [comparison for comparison in comparisons if comparison.is_hurried()]
    faults = []
    with running:
        for batch, at_once in [([one for one in trials if one not in hurried], options.at_once), (hurried, 2)]:
            with ThreadPoolExecutor(at_once) as pool:
                faults += [fault for found in pool.map(report, batch) for fault in found]
    states = dict(collections.Counter(comparison.state for comparison in comparisons))
    print(f"Airflow {world.airflow}, seed {options.seed}: {len(numbers)} cases {states}, {options.templates} templates")
    return faults


def main() -> None:
    # Leaving by an exception stops Pitot too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    options = parse_arguments()
    if options.command == "coverage":
        faults = check_coverage()
    else:
        root = Path(tempfile.mkdtemp(prefix="differential-"))
        try:
            faults = run(options, root)
        finally:
            if options.keep:
                print(f"The files are in {root}")
            else:
                shutil.rmtree(root, ignore_errors=True)
    sys.exit("\n".join(faults) or None)


main()
