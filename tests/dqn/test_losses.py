"""The equations, on numbers worked by hand."""

import torch
from pytest import approx
from torch import tensor

from hmodrl.dqn import losses


def test_the_td_target_adds_the_discounted_next_value_unless_the_episode_terminated():
    assert losses.td_target(tensor([1.0, 1.0]), tensor([0.9, 0.0]), tensor([10.0, 10.0])).tolist() == approx([10, 1])


def test_double_q_learning_takes_the_targets_value_of_the_online_networks_choice():
    target, online = tensor([[5.0, 1.0, 3.0]]), tensor([[0.0, 1.0, 2.0]])
    assert (losses.greedy_value(target, online).item(), losses.greedy_value(target, target).item()) == (3, 5)


def test_an_n_step_return_stops_where_it_is_cut():
    rewards, discounts = [tensor([r] * 3) for r in (1.0, 2.0, 4.0)], [tensor([0.5] * 3)] * 3
    continues = [tensor([True, True, False]), tensor([True, False, False])]
    total, discount = losses.n_step_return(rewards, discounts, continues)
    assert (total.tolist(), discount.tolist()) == ([3, 2, 1], [0.125, 0.25, 0.5])


def test_the_loss_is_half_the_squared_error_times_its_importance_and_hubers_is_linear_far_out():
    q, target, importance = tensor([1.0, 1.0]), tensor([1.5, 4.0]), tensor([1.0, 0.5])
    assert losses.td_loss(q, target, importance).tolist() == [0.125, 2.25]
    assert losses.td_loss(q, target, importance, huber=1.0).tolist() == [0.125, 1.25]


def test_the_loss_is_least_at_the_mean_however_rare_the_large_target():
    q, targets = tensor(-0.55, requires_grad=True), tensor([2.0] * 39 + [-100.0])
    losses.td_loss(q.expand(40), targets, torch.ones(40)).mean().backward()
    assert q.grad.item() == approx(0, abs=1e-5)


def test_advantage_learning_lowers_only_the_actions_that_are_not_the_best():
    assert losses.advantage_target(tensor([3.0, 3.0]), tensor(5.0), tensor([5.0, 1.0]), 0.5).tolist() == [3, 1]


def test_shared_control_moves_a_value_towards_that_of_the_action_really_taken():
    assert losses.shared_value(tensor(4.0), tensor(0.0), tensor(0.25)).item() == 3


def test_adams_first_step_is_the_learning_rate_whatever_the_gradients_size():
    constants = map(tensor, losses.adam_constants(0.01, 1e-8, update=1))
    step = losses.adam_step(tensor([100.0, -0.01]), torch.zeros(2), torch.zeros(2), *constants)
    assert step.tolist() == approx([0.01, -0.01], rel=1e-4)
