import pytest

from cepsim.sim.base import Deadlock
from cepsim.sim.machine import SimulatedMachine
from cepsim.sim.primitives import Acquire, Link, Lock, Receive, ReceiveAny, Release, Send, Work
from cepsim.sim.schedule import Schedule
from cepsim.sim.settings import Costs, Settings
from experiments.fidelity import md1_wait, mmc_wait, simulated_wait


def machine_of(cores=2, seed=0, **settings):
    costs = Costs(visit_ns=1, hand_off_ns=0, lock_ns=0)
    return SimulatedMachine(cores, Settings(**settings), costs, Schedule(seed))


def run(machine, *processes):
    for index, process in enumerate(processes):
        machine.start(f"p{index}", machine.workers[index % len(machine.workers)], process)
    machine.run()
    return machine


def script(*requests):
    for request in requests:  # noqa: UP028 (a tuple cannot be sent replies)
        yield request


def receiver(machine, queue, count, log, work=0):
    for _ in range(count):
        log.append(((yield Receive(queue)), machine.now_ns))
        yield Work(visit=work)


@pytest.mark.parametrize(("cores", "duration"), [(1, 200), (2, 100)])
def test_processes_take_turns_on_a_core(cores, duration):
    machine = run(machine_of(cores), script(Work(visit=100)), script(Work(visit=100)))
    assert machine.now_ns == duration
    assert set(machine.utilisation().values()) == {1.0}


def test_fractions_of_a_nanosecond_add_up():
    assert run(machine_of(), script(*[Work(visit=0.25)] * 40)).now_ns == 10


def test_a_lock_excludes():
    lock = Lock("l")
    both = (script(Acquire(lock), Work(visit=100), Release(lock)) for _ in range(2))
    assert run(machine_of(), *both).now_ns == 200


def test_a_full_queue_holds_the_sender_back():
    machine, log, done = machine_of(), [], []
    queue = machine.queue("q", capacity=2)

    def sender():
        yield from script(*(Send(queue, index) for index in range(5)))
        done.append(machine.now_ns)

    run(machine, sender(), receiver(machine, queue, 5, log, work=10))
    assert (log, done) == ([(index, 10 * index) for index in range(5)], [20])


def test_a_link_has_latency_and_bandwidth():
    machine, log = machine_of(link_latency_us=5, link_gbit_s=1), []
    link = Link("l", machine.queue("q"))
    sends = (Send(link, index, events=1, size_bytes=125) for index in range(2))
    run(machine, script(*sends), receiver(machine, link.into, 2, log))
    assert log == [(0, 6000), (1, 7000)]
    assert (machine.events_sent, machine.bytes_sent) == (2, 250)


def test_jitter_delays_but_keeps_order():
    machine, log = machine_of(link_latency_us=0, link_jitter_us=50), []
    link = Link("l", machine.queue("q"))
    run(machine, script(*(Send(link, i) for i in range(50))), receiver(machine, link.into, 50, log))
    assert [payload for payload, _ in log] == list(range(50))
    assert 0 < log[0][1] < log[-1][1] < 50_000


def logged(log, *requests):
    for request in requests:
        log.append((yield request))


def test_receiving_from_several_queues_takes_them_in_the_order_listed():
    machine, log = machine_of(), []
    one, two = machine.queue("one"), machine.queue("two")
    sender = script(Send(two, "b"), Send(one, "a"), Work(visit=50), Send(Link("l", two), "c"))
    run(machine, sender, logged(log, Work(visit=9), *[ReceiveAny([one, two])] * 3))
    assert log[1:] == ["a", "b", "c"]


@pytest.mark.parametrize("seed", range(4))
def test_a_message_goes_to_the_waiter_that_lists_its_queue_earliest(seed):
    machine, first, second = machine_of(3, seed), [], []
    one, two = machine.queue("one"), machine.queue("two")
    run(
        machine,
        logged(first, ReceiveAny([one, two])),
        logged(second, ReceiveAny([two, one])),
        script(Work(visit=1), Send(two, "a"), Send(two, "b")),
    )
    assert (first, second) == (["b"], ["a"])


def test_a_sender_learns_that_it_was_held_back_and_a_receiver_how_long_a_message_lay():
    machine, log = machine_of(), []
    queue = machine.queue("q", capacity=1)
    sender = logged(log, Work(visit=3), Send(queue, 1), Send(queue, 2))
    run(machine, sender, script(Work(visit=9), Receive(queue)))
    assert (log[1:], machine.delivered_ns(queue)) == ([False, True], 3)


def test_a_process_learns_how_long_it_waited_for_a_lock():
    lock, log = Lock("l"), []
    holder = script(Acquire(lock), Work(visit=100), Release(lock))
    run(machine_of(), holder, logged(log, Work(visit=30), Acquire(lock)))
    assert log[1] == 70


def test_a_deadlock_names_every_queue_that_a_process_waits_for():
    machine = machine_of()
    with pytest.raises(Deadlock, match="p0 waits for a message on 'one' or 'two'"):
        run(machine, script(ReceiveAny([machine.queue("one"), machine.queue("two")])))


def test_the_seed_breaks_ties():
    def order(seed):
        machine, log = machine_of(3, seed), []
        queue = machine.queue("q")
        run(
            machine,
            script(Send(queue, "a")),
            script(Send(queue, "b")),
            receiver(machine, queue, 2, log),
        )
        return log[0][0]

    assert {order(seed) for seed in range(20)} == {"a", "b"}
    assert all(order(seed) == order(seed) for seed in range(20))


def test_a_deadlock_says_who_waits_for_what():
    one, two = Lock("one"), Lock("two")
    with pytest.raises(
        Deadlock, match="p0 waits for lock 'two', held by p1; p1 waits for lock 'one', held by p0"
    ):
        run(
            machine_of(),
            *(script(Acquire(a), Work(visit=5), Acquire(b)) for a, b in ((one, two), (two, one))),
        )


def test_mean_waits_agree_with_queueing_theory():
    assert md1_wait(0.5) == 0.5
    assert mmc_wait(2, 0.5) == pytest.approx(1 / 3)
    assert simulated_wait(1, 0.5, False, 200_000) == pytest.approx(md1_wait(0.5), rel=0.03)
    assert simulated_wait(3, 0.6, True, 400_000) == pytest.approx(mmc_wait(3, 0.6), rel=0.03)
