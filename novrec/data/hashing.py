"""Fixed hashes of ids. They stand in for random numbers wherever a choice must not depend on partitioning."""

import numpy as np
import pandas as pd
import pyarrow as pa

from novrec.arrays import Floats, Hashes


def id_keys(ids: pa.Array) -> Hashes:
    """SipHash of each id's text."""
    return pd.util.hash_array(ids.to_numpy(zero_copy_only=False), categorize=False)


def uniform(keys: Hashes, salt: int) -> Floats:
    """A number in [0, 1) for each key. Different salts give independent numbers."""
    scrambled_salt = pd.util.hash_array(np.array([salt], np.uint64))
    return (pd.util.hash_array(keys ^ scrambled_salt) >> np.uint64(11)) * 2.0**-53


def pair_keys(user_keys: Hashes, item_keys: Hashes) -> Hashes:
    """A key for each (user, item) pair, which differs from that of the swapped pair."""
    return pd.util.hash_array(user_keys) ^ item_keys
