"""`proofmill submit` and `proofmill jobs`."""

import shlex
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cluster.cli.arguments import AllRows, AsJson, print_json, print_result
from data_pipeline.core.errors import InputError, printable

if TYPE_CHECKING:
    from cluster.submission.client import Client

Address = Annotated[
    str | None,
    typer.Option(
        metavar="URL", help="Ray's dashboard; by default RAY_API_SERVER_ADDRESS, or else 127.0.0.1:8265."
    ),
]
JobId = Annotated[str, typer.Argument(metavar="JOB", help="The id that `submit` printed.")]

commands = typer.Typer()
jobs = typer.Typer(help="List, follow, stop and fetch submitted jobs.", rich_markup_mode=None)
commands.add_typer(jobs, name="jobs")


def _client(address: str | None) -> "Client":
    from cluster.submission.client import Client

    return Client(address)


@commands.command()
def submit(
    words: Annotated[
        list[str], typer.Argument(metavar="[COMMAND] RECIPE [KEY=VALUE]...", help="As after `proofmill`.")
    ],
    via: Annotated[Literal["ray", "slurm", "kuberay"], typer.Option(help="What takes the job.")] = "ray",
    address: Address = None,
    follow: Annotated[bool, typer.Option("--follow", help="ray: show the log until the job ends.")] = False,
    code: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="ray, kuberay: one more module or package to send.")
    ] = None,
    write: Annotated[
        Path | None, typer.Option(metavar="FILE", help="slurm, kuberay: write the job, and do not send it.")
    ] = None,
    nodes: Annotated[
        int | None, typer.Option(min=1, help="slurm, kuberay: by default the fewest for cluster.workers.")
    ] = None,
    gpus_per_node: Annotated[int | None, typer.Option(min=1, help="slurm, kuberay: by default up to 8.")] = None,
    card: Annotated[
        str | None, typer.Option(metavar="NAME|GIB", help="slurm, kuberay: the GPU that the model must fit.")
    ] = None,
    sbatch: Annotated[
        list[str] | None, typer.Option(metavar="OPTION", help="slurm: as in --sbatch=--partition=gpu. Repeatable.")
    ] = None,
    image: Annotated[str | None, typer.Option(help="kuberay: the container image.")] = None,
    template: Annotated[
        Path | None, typer.Option(metavar="FILE", help="kuberay: your own form of infra/kuberay/cluster.yaml.")
    ] = None,
    all_rows: AllRows = False,
    as_json: AsJson = False,
) -> None:
    """Send a run, search or study to a cluster. Sent again, it goes on where it stopped."""
    from cluster.submission import forms, sending

    sized = {"write": write, "nodes": nodes, "gpus-per-node": gpus_per_node, "card": card}
    options: dict[str, Mapping[str, object]] = {
        "ray": {"address": address, "follow": follow, "code": code},
        "slurm": sized | {"sbatch": sbatch},
        "kuberay": sized | {"code": code, "image": image, "template": template},
    }
    for name in (name for given in options.values() for name in given if given[name] and name not in options[via]):
        raise InputError(f"--{name} has no use with --via {via}.")
    order = sending.Order.of(words)
    result = {"id": order.name, "via": via, **order.labels}
    if via == "ray":
        client = _client(address or order.resolved.recipes[0].cluster.address)
        bundle = order.bundle(code or ())
        order.check_data(all_rows)
        client.submit(order.name, bundle, order.labels)
        sending.tell(f"Submitted {order.name} to {client.address}. It goes on if this command ends.")
        result |= {"address": client.address, "status": client.follow(order.name, follow, sending.tell)["status"]}
        if not follow:
            sending.tell(
                f"To follow it: proofmill jobs logs {order.name} -f --address {shlex.quote(client.address)}"
            )
    else:
        size = forms.Size.of(order.resolved, nodes, gpus_per_node)
        if via == "slurm":
            text, tool = order.for_slurm(size, sbatch or ()), ["sbatch", "--parsable"]
        else:
            bundle = order.bundle(code or (), forms.CONFIG_MAP_BYTES)
            text = forms.kuberay_manifests(order.name, order.resolved.recipes[0], bundle, size, image, template)
            tool = ["kubectl", "create", "--filename=-"]
        order.check_size(size, card, in_our_pods=via == "kuberay" and not template)
        order.check_data(all_rows)
        if write:
            forms.write(write, text)
            result |= {"status": "written", "file": str(write)}
        else:
            answer = forms.send(tool, text, sending.tell)
            result["status"] = "pending"
            if via == "slurm":
                result["id"] = answer.partition(";")[0]
                result["log"] = str(forms.log_of(text, order.name, result["id"]))
                limit = forms.sbatch_option(text, "time", "t")
                sending.tell(f"Its log is {result['log']}. Before its time limit of {limit}, it is requeued.")
    print_result(result, as_json, result.get("file", result["id"]))


@jobs.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, address: Address = None, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_jobs(address, as_json)
    elif address or as_json:
        raise InputError(f"Put the options after `{context.invoked_subcommand}`.")


@jobs.command("list")
def list_jobs(address: Address = None, as_json: AsJson = False) -> None:
    """The cluster's proofmill jobs, oldest first."""

    found = _client(address).jobs()
    if as_json:
        return print_json({"jobs": found})
    rows = [["job", "status", "started", "minutes", "output"]]
    for job in found:
        minutes = ((job["ended"] or time.time()) - job["started"]) / 60
        started = time.strftime("%Y-%m-%d %H:%M", time.localtime(job["started"]))
        rows.append([job["id"], job["status"], started, f"{minutes:.0f}", job["output"] or ""])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(printable("  ".join(map(str.ljust, row, widths)).rstrip()))


@jobs.command()
def logs(
    job: JobId,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on until it ends, and exit as it did.")
    ] = False,
    address: Address = None,
) -> None:
    """What a job has said."""
    client = _client(address)
    if follow:
        client.follow(job, to_the_end=True, show=lambda line: print(printable(line), flush=True))
    else:
        print(printable("\n".join(client.log(job))))


@jobs.command()
def stop(job: JobId, address: Address = None, as_json: AsJson = False) -> None:
    """End a job, once it has saved a checkpoint. Submitted again, it goes on from there."""

    state = _client(address).stop(job)
    print_result(state, as_json, f"{job}: {state['status']}")


@jobs.command()
def fetch(
    job: Annotated[str, typer.Argument(metavar="JOB|OUTPUT", help="A job's id, or the address of its output.")],
    folder: Annotated[
        Path | None, typer.Argument(metavar="[FOLDER]", help="By default runs/ and the output's name.")
    ] = None,
    checkpoints: Annotated[bool, typer.Option("--checkpoints", help="Take the checkpoints too.")] = False,
    model: Annotated[bool, typer.Option(help="Take the trained weights.")] = True,
    address: Address = None,
    as_json: AsJson = False,
) -> None:
    """Copy a job's results from its storage to this machine."""
    from cluster.submission.results import fetch_results

    output = job if "/" in job else _client(address).job(job)["output"]
    if not output:
        raise InputError(f"The job {job} has no output on record. Name the output's address in place of the job.")
    result = fetch_results(output, folder, checkpoints, model)
    print_result(result, as_json, "{folder}: {files:,} files. Its status is {status}.".format_map(result))
