"""Which arm of an experiment each user is in."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from novrec.arrays import Hashes, Ints
from novrec.data.hashing import id_keys, uniform


def arms_of(user_keys: Hashes, shares: Mapping[str, float]) -> Ints:
    """Each user's position among the arms, whose `shares` are by name.

    A user draws a waiting time for each arm, from a hash of their id and its name, at the rate of its share. The
    shortest wins (weighted rendezvous hashing). So the arms' order makes no difference, and a new name is a new draw.
    When one arm's share grows, all of its users stay in it.
    """
    salts = id_keys(pa.array(list(shares))).tolist()
    waits = [-np.log1p(-uniform(user_keys, salt)) / share for salt, share in zip(salts, shares.values(), strict=True)]
    return np.argmin(waits, axis=0)
