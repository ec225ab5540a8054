import asyncio

from tildefit.worker.turns import Turns


def test_waiting_tenants_take_turns_and_a_request_that_leaves_loses_no_worker():
    async def order_of_service():
        async def request(tenant):
            worker = await turns.take(tenant)
            served.append(tenant)
            await asyncio.sleep(0)
            turns.give_back(tenant, worker)

        turns, served = Turns(most_each=1, most_waiting=20, tenants=4), []
        requests = [asyncio.create_task(request(tenant)) for tenant in "daaaabbbcd"]
        await asyncio.sleep(0)
        turns.add("the one worker")
        requests[0].cancel()  # just as it is given the worker
        requests[-1].cancel()  # while it waits
        await asyncio.wait(requests, timeout=30)
        return "".join(served), turns.waiting, turns.held.total()

    assert asyncio.run(order_of_service()) == ("abcababa", 0, 0)
