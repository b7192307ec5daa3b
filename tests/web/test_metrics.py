from prometheus_client.parser import text_string_to_metric_families


async def test_metrics_need_a_reader_s_key_and_say_how_things_stand(api, client):
    await api.status(await api.register(), "waiting")
    viewer, agent = await api.as_role("viewer"), await api.as_role("agent")

    assert (await client.get("/metrics")).status == 401
    assert (await client.get("/metrics", headers=agent.headers)).status == 403
    text = await (await client.get("/metrics", headers=viewer.headers)).text()

    values = {
        (it.name, *it.labels.values()): it.value
        for family in text_string_to_metric_families(text)
        for it in family.samples
    }
    assert values["mcpolly_events_total",] == values["mcpolly_projection_lag_events", "search"] == 5
    assert (values["mcpolly_agents", "waiting"], values["mcpolly_agents", "running"]) == (1, 0)
