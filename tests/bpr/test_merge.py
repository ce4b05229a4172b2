import numpy as np
import pytest

from novrec.models.bpr.merge import Change, merged_step
from novrec.models.bpr.probe import Probe


def change(items, steps, curvature, gram):
    return Change(np.array(items), np.float32(steps), np.float32(curvature), np.zeros(len(items), np.float32), gram)


def test_a_rare_item_takes_the_sum_and_a_settled_one_the_mean():
    changes = [
        change([0, 1], [[1, 2], [1, 2]], [1e-5, 50], np.eye(2)),
        change([0, 1], [[3, 0], [3, 0]], [1e-5, 50], np.eye(2)),
    ]
    np.testing.assert_allclose(merged_step(changes, 3), [[4, 2], [2, 1], [0, 0]], atol=1e-3)


def test_a_change_is_damped_only_along_the_axis_where_users_line_up():
    changes = [change([0], [[2, 0]], [10], np.ones((2, 2)))] * 4  # (1, 1) along the users, plus (1, -1) across
    np.testing.assert_allclose(merged_step(changes, 1), [[1 + 4, 1 - 4]], atol=1e-3)


def test_blocks_on_a_quadratic_loss_merge_to_where_one_block_would_get():
    progress = np.array([0.2, 0.7, 1.5])
    changes = [change([0], [[1 - np.exp(-h)]], [h], np.eye(1)) for h in progress]
    assert merged_step(changes, 1)[0, 0] == pytest.approx(1 - np.exp(-progress.sum()), rel=1e-5)


def test_a_step_that_overshoots_is_halved_and_one_that_helps_is_kept():
    probe = Probe(np.ones((3, 1)), np.array([[0, 1], [0, 1], [1, 0]]))  # the best gap is ln 2
    start, direction = np.zeros((2, 1)), np.array([[1.0], [0.0]])
    before = probe.loss(start)
    assert probe.guarded(start, 0.5 * direction, before)[0][0, 0] == 0.5
    assert probe.guarded(start, 8 * direction, before)[0][0, 0] == 1
