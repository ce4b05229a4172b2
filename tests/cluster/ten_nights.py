"""For spark-submit: ten warm nights after a cold one, and cold starts on the last of them to compare with."""

import sys
from datetime import date, timedelta

from novrec.config.loading import load_config
from novrec.pipeline.run import run
from novrec.session import session_for

EPOCHS = 60
NIGHTS = [date(2026, 1, 30) + timedelta(days) for days in range(11)]
SETTINGS = ["model.kind=bpr", "model.factors=16", "model.learning_rate=0.01", "model.regularization=0.01"]
SETTINGS += ["model.candidates=2", "interactions.time=at", "interactions.window_days=30"]


def config_for(name, epochs):
    return load_config(sys.argv[1], [*SETTINGS, f"output.path={sys.argv[2]}/{name}", f"model.epochs={epochs}"])


if __name__ == "__main__":
    with session_for(config_for("warm", EPOCHS)) as spark:
        for night in NIGHTS:
            run(config_for("warm", EPOCHS if night == NIGHTS[0] else EPOCHS // 3), spark, str(night), night)
        run(config_for("cold", EPOCHS), spark, as_of=NIGHTS[-1])
        run(config_for("cut short", EPOCHS // 3), spark, as_of=NIGHTS[-1])
