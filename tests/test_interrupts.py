import logging
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from novrec.errors import Stopped
from novrec.interrupts import stopped_by_signals


@pytest.fixture(autouse=True)
def undone(spark):
    """A signal silences the log and gives Python a new thread in Java, since the process is about to end."""
    yield
    logging.disable(logging.NOTSET)
    spark._jvm.SparkSession.setActiveSession(spark._jsparkSession)


def test_java_answers_every_call_that_follows_a_signal_in_the_middle_of_one(spark):
    larger, sleep = spark._jvm.java.lang.Math.max, spark._jvm.java.lang.Thread.sleep
    with ThreadPoolExecutor(1) as other_thread:
        for turn in range(30):
            other_thread.submit(larger, 0, 0).result()  # Py4J cancels a call through any idle connection
            with pytest.raises(Stopped, match="SIGTERM"), stopped_by_signals():
                threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGTERM)).start()
                sleep(2000)
            sleep(10)
            assert larger(turn, -1) == turn
