"""Reading the `metrics` group of a test's config."""

from rnnp.errors import InputError
from rnnp.evaluation.added_metrics import AddedMetric
from rnnp.jobs import Config, parts
from rnnp.jobs.plan import Draft


def added_metrics(config: Config) -> dict[str, AddedMetric]:
    """Return the job's added metrics by name. A YAML file holds one, or several under names."""
    node = config.get("metrics") or {}
    named = {node["name"]: node} if parts.TARGET in node else node
    metrics = {}
    for name in filter(named.get, named):
        make = parts.bind(f"metrics.{name}", named[name], ours=("name", "pooled", "judges"))
        options = {key: named[name][key] for key in ("pooled", "judges") if key in named[name]}
        metrics[name] = AddedMetric(make, **options)
    return metrics


def check_metrics(job: Draft) -> None:
    """Try out the job's added metrics. One that is alone in its file takes that file's name."""
    node, choice = job.config["metrics"], job.choices.get("metrics")
    if not isinstance(node, dict) or (parts.TARGET in node and not isinstance(choice, str)):
        raise InputError(
            "metrics takes files' names, as in 'metrics=[f1,top2]'. In a list of `defaults`, each "
            "of them must hold its metrics under names."
        )
    if parts.TARGET in node:
        node.setdefault("name", choice)
    for name, metric in added_metrics(job.config).items():
        metric.check(name, parts.build_spec(job.config))
