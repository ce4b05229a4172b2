"""What a command found, in one sentence."""

from typing import NamedTuple

from novrec.manifest import Manifest
from novrec.report.tables import METRICS, Json, p_value, sign_of

NEAR_THE_BEST = 0.1  # the share of nDCG that a sweep's verdict would give up for novelty


class Verdict(NamedTuple):
    sentence: str
    tone: str = "plain"  # or good, or bad


def novelty_metric(means: Json, config: Json) -> str:
    """The novelty that the config asks for, as far as the data has it."""
    long_tail = (config.get("novelty") or {}).get("measure") == "long-tail"
    return "epd" if "epd" in means and not long_tail else "epc"


def evaluation_verdict(manifest: Manifest) -> Verdict:
    """The model against the baseline. Where it is the baseline itself, its most accurate rival takes its place."""
    comparison = manifest["comparison"]
    systems, baseline, size = comparison["systems"], comparison["baseline"], comparison["list_size"]
    ndcg = {name: result["metrics"]["ndcg"]["value"] for name, result in systems.items()}
    model, leader = next(iter(systems)), max(ndcg, key=ndcg.__getitem__)
    name = model if model != baseline else max(list(ndcg)[1:], key=ndcg.__getitem__)
    metrics, differences = systems[name]["metrics"], systems[name]["differences"]
    novelty = novelty_metric(metrics, manifest["config"])

    def against(metric: str) -> str:
        return f"{metrics[metric]['value']:.3f} against {systems[baseline]['metrics'][metric]['value']:.3f}"

    gain, novelty_gain = (sign_of(differences[metric]) for metric in ("ndcg", novelty))
    relation = ("not clearly more or less accurate", "more accurate", "less accurate")[gain]
    sentence = f"{name} is {relation} than {baseline} (nDCG@{size} {against('ndcg')}"
    sentence += f", {p_value(differences['ndcg']['p_value'])})"
    if novelty_gain:
        sentence += f" {'and' if gain == novelty_gain else 'but'} {'more' if novelty_gain > 0 else 'less'} novel"
        sentence += f" ({METRICS[novelty].label} {against(novelty)})"
    if leader not in (name, baseline):
        sentence += f"; {leader} has the highest nDCG ({ndcg[leader]:.3f})"
    side = 1 if name == model else -1  # the tone is the model's, whichever system is the baseline
    is_bad = side * gain < 0 and side * novelty_gain <= 0
    return Verdict(f"{sentence}.", "good" if side * gain > 0 else "bad" if is_bad else "plain")


def sweep_verdict(manifest: Manifest) -> Verdict:
    points = manifest["points"]
    novelty = novelty_metric(points[0]["metrics"], manifest["config"])
    best = max(point["metrics"]["ndcg"] for point in points)
    close = [point for point in points if point["metrics"]["ndcg"] >= (1 - NEAR_THE_BEST) * best]
    point = max(close, key=lambda point: point["metrics"][novelty])
    return Verdict(
        f"Within {NEAR_THE_BEST:.0%} of the best nDCG ({best:.3f}), the most novel setting is {point_name(point)}: "
        f"nDCG {point['metrics']['ndcg']:.3f} at {METRICS[novelty].label} {point['metrics'][novelty]:.3f}."
    )


def tuning_verdict(tuning: Json) -> Verdict:
    trials = counted(len(tuning["trials"]), "trial")
    if not tuning["best"]:
        return Verdict(f"In {trials}, nothing beat the config as it is.")
    before, after = (tuning["checked"][name]["ndcg"] for name in ("as configured", "tuned"))
    figures = f"nDCG {after:.4f} against {before:.4f}, on validation users whom the search did not see"
    if after <= before:
        return Verdict(f"The best of {trials} is no better than the config as it is ({figures}).")
    return Verdict(f"The best of {trials} does better than the config as it is ({figures}).", "good")


def point_name(point: Json) -> str:
    return f"{point['curve']}, {point['setting']} {point['at']:g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
