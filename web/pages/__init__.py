"""Pages for people."""

from aiohttp import web

from mcpolly.web.pages import (
    actions,
    agent,
    alerts,
    assistant,
    erasure,
    errors,
    events,
    fleet,
    knowledge,
    live,
    login,
    rebuild,
    reset,
    search,
    settings,
    setup,
    skills,
    usage,
)
from mcpolly.web.pages.submissions import make_posts_idempotent

_PUBLIC_ROUTES = [
    web.get("/login", login.form),
    web.post("/login", login.submit),
    web.get("/setup", setup.page, allow_head=False),
    web.get("/reset", reset.form),
    web.post("/reset", reset.submit),
    web.post("/reset/code", reset.ask_for_code),
]
_AUTHENTICATED_ROUTES = [
    web.get("/", fleet.page),
    web.get("/agents/{agent_id}", agent.page),
    web.get("/errors", errors.page),
    web.get("/errors/{group_id}", errors.group),
    web.get("/usage", usage.page),
    web.get("/alerts", alerts.page),
    web.get("/alerts/new", alerts.rule_form),
    web.get("/alerts/{rule_id}", alerts.rule_form),
    web.get("/alerts/history/{alert_id}", alerts.alert),
    web.get("/knowledge", knowledge.page),
    web.get("/knowledge/new", knowledge.form),
    web.post("/knowledge/new", knowledge.add),
    web.get("/knowledge/{document_id}", knowledge.document),
    web.get("/skills", skills.page),
    # No skill's name has an underscore.
    web.get("/skills/_new", skills.form),
    web.post("/skills/_save", skills.save),
    web.get("/skills/{name}", skills.skill),
    web.get("/skills/{name}/edit", skills.form),
    web.get("/events", events.page),
    web.get(r"/events/{position:[0-9]{1,15}}", events.one),
    web.get("/assistant", assistant.page),
    web.get("/assistant/{conversation_id}", assistant.page),
    web.get("/assistant/{conversation_id}/{answer}/{call}", assistant.result),
    web.get("/settings", settings.page),
    web.get("/settings/rebuild", rebuild.render_rebuild_notice),
    web.get("/search", search.results),
    web.get("/live", live.stream, allow_head=False),
    web.post("/do/{operation}", actions.do),
    web.post("/logout", login.leave),
]
# These change nothing, and their replies quote text that must not be cached past an erasure.
_PREVIEW_ROUTES = [
    web.post("/skills/_preview", skills.preview),
    web.post("/erasures/preview", erasure.render_erasure_preview),
]

# These answer without a key or a login.
PUBLIC = make_posts_idempotent(_PUBLIC_ROUTES)
ROUTES = [*PUBLIC, *_PREVIEW_ROUTES, *make_posts_idempotent(_AUTHENTICATED_ROUTES)]
