import numpy as np

from tests.cluster import shop, ten_nights

USERS = 3000


def test_ten_warm_nights_with_a_third_of_the_epochs_reach_98_percent_of_a_cold_start(cluster, tmp_path):
    config, hidden = shop.written(tmp_path, USERS), shop.generated(USERS)[2]
    cluster.start("spark-submit", "--master", cluster.url, ten_nights.__file__, config, tmp_path).ends()

    def ndcg(name):
        lists = shop.published(tmp_path / name)
        hits = (hidden[lists.user_id] == lists.item_id.to_numpy()[:, None]).any(axis=1)
        ideal = (1 / np.log2(np.arange(shop.HIDDEN) + 2)).sum()
        return (hits / np.log2(lists["rank"] + 1)).sum() / ideal / lists.user_id.nunique()

    last = shop.manifest(tmp_path / "warm", str(ten_nights.NIGHTS[-1]))
    assert last["warm_start"] == {"used": True, "from_run": str(ten_nights.NIGHTS[-2])}
    assert last["facts"]["epochs"] == ten_nights.EPOCHS // 3
    warm, cold, cut_short = ndcg("warm"), ndcg("cold"), ndcg("cut short")
    print(f"nDCG@20: warm {warm:.4f}, cold {cold:.4f}, cold with a third of the epochs {cut_short:.4f}")
    assert warm >= 0.98 * cold > cut_short
