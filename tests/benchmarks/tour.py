"""Every operation that has a route or a tool, in an order in which each finds what it needs."""

from mcpolly.handlers.table import OPERATIONS

# Other groups time these, with the peers or the stand-ins that they need.
ELSEWHERE = {
    *("export_log", "follow_events", "backtest_rule", "erase", "confirm_retention"),
    *("ask_assistant", "decide_call", "cancel_turn", "get_conversation", "get_call_result"),
}
DECLARED = {it.name: it for it in OPERATIONS if it.route or it.tool}
TEXT = "# Checkout\n\nA customer pays by card, and gets a receipt by mail.\n"


def tour(call, busy, number, webhook):
    """`call(name, **arguments)` gives the result. `busy` is an agent with much history."""
    name = f"tour-{number}"
    _reports(call, name, busy)
    _views(call, busy)
    _alerts(call, webhook)
    _knowledge(call, name)
    _skills(call, name)
    key = call("create_key", label=name)
    call("update_key", key_id=key["id"], owner=name)
    call("revoke_key", key_id=key["id"])
    call("revoke_login", login_id=call("list_logins")[0]["id"])


def _reports(call, name, busy):
    call("register_agent", name=name)
    call("post_hook", client="claude-code", session_id=name, hook_event_name="SessionStart")
    agent = {"agent_id": busy}
    call("post_usage", **agent, model="gpt-4o", input_tokens=900, output_tokens=90)
    call("post_tool_call", **agent, tool_name="Bash", input_summary=name)
    call("post_error", **agent, message="The tour tripped")
    report = {"tool": "post_status", "arguments": agent | {"state": "running"}}
    call("post_batch", items=[report] * 100)
    call("set_status", **agent, state="paused")
    call("send_message", **agent, message="Go on")
    call("post_status", **agent, state="running", message=name)
    for step in ("stop_agent", "check_stop_signal", "get_stop_request", "cancel_stop"):
        call(step, **agent)
    call("stop_agent", **agent)
    call("resume_agent", **agent)


def _views(call, busy):
    for name in (
        *("list_agents", "get_fleet", "list_activity", "list_errors", "get_usage", "list_events"),
        *("list_clients", "get_assistant", "list_conversations", "get_checkpoint", "list_keys"),
        *("whoami", "get_server_info", "list_projections", "get_retention"),
    ):
        call(name)
    for name in (
        *("get_agent", "get_agent_activity", "list_tool_calls", "list_runs"),
        *("list_agent_errors", "list_messages"),
    ):
        call(name, agent_id=busy)
    groups = call("list_error_groups")
    call("get_error_group", group_id=max(groups, key=lambda it: it["count"])["id"])
    call("resolve_error_group", group_id=groups[0]["id"])
    call("reopen_error_group", group_id=groups[0]["id"])
    call("preview_erasure", agent_id=busy)
    call("search", q="checkout 错误")


def _alerts(call, webhook):
    made = call("create_rule", name="tour", condition="agent_paused", webhook_url=webhook)
    rule = {"rule_id": made["id"]}
    call("send_test", **rule)
    call("list_rules")
    call("get_rule", **rule)
    call("change_rule", **rule, silence_minutes=1)
    call("snooze_rule", **rule, minutes=1)
    while (alert := call("list_alerts")[0])["delivery_status"] == "pending":
        pass
    for step in ("get_alert", "list_attempts", "redeliver_alert"):
        call(step, alert_id=alert["id"])
    call("delete_rule", **rule)


def _knowledge(call, name):
    call("index_document", source_type="note", source_name=name, content=f"{TEXT}{name}")
    for kind in ("prd", "design"):
        call(f"update_{kind}_embeddings", document_name=kind, content=f"{TEXT}{kind} {name}")
    [hit, *_] = call("search_knowledge", q="How is an order paid?")
    call("search_embeddings", query="How is an order paid?")
    call("list_embedding_sources")
    for step in ("get_document", "list_versions"):
        call(step, document_id=hit["document_id"])
    for step in ("spawn_product_manager", "spawn_product_designer"):
        call(step, task="Plan the checkout")
    call("delete_source", source_name=name)
    call("delete_embeddings", source_name="design")


def _skills(call, name):
    skill = {"name": name}
    call("publish_skill", **skill, description="Pay", content=TEXT, files={"notes.txt": "Hi"})
    call("update_skill", **skill, content=f"{TEXT}Twice.")
    call("list_skills")
    call("find_skill", query="pay")
    call("download_skill_file", **skill, path="notes.txt")
    call("get_skill", skill=name)
    call("complete_skill", skill=name, rating=5)
    for step in ("read_skill", "list_skill_versions", "list_skill_uses", "compare_skill_versions"):
        call(step, **skill)
    call("restore_skill", **skill, version=1)
    call("delete_skill", **skill)
