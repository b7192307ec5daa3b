// Gives each POST of a form a `submission_id`, by which the server recognises a retry.
// It loads before htmx and before the first paint, so that no submission precedes it.
import { cancelEvent, recordSubmission, scheduleMeasurement, validateSubmission } from "./click-guard.js";

// For each form, its last submission if no reply to it has arrived: `{ id, fingerprint }`.
let unansweredSubmissions = new WeakMap();
// The form of each htmx request in flight, by request context.
const pendingForms = new Map();

export const isSubmitting = () => pendingForms.size > 0;

function computeFingerprint(url, fields) {
  const describeValue = (value) => (value instanceof File && value.name ? [value.name, value.size, value.lastModified] : String(value));
  return JSON.stringify([url.pathname, [...fields].map(([name, value]) => [name, describeValue(value)])]);
}

// Returns `action` with a `submission_id`: a new one, unless this repeats an unanswered submission.
function addSubmissionId(form, action, fields) {
  const url = new URL(action, location);
  const fingerprint = computeFingerprint(url, fields);
  if (unansweredSubmissions.get(form)?.fingerprint !== fingerprint) {
    // Unlike `crypto.randomUUID`, this also works over plain HTTP.
    const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
    unansweredSubmissions.set(form, { id, fingerprint });
  }
  url.searchParams.set("submission_id", unansweredSubmissions.get(form).id);
  return url.pathname + url.search;
}

function handleSubmit(event) {
  const form = event.target;
  if (!form.matches("[hx-post], [method=post]")) return;
  const isPending = [...pendingForms.values()].includes(form);
  if (isPending || !validateSubmission(event)) return cancelEvent(event);
  if (form.matches("[hx-post]")) return;
  recordSubmission();
  form.setAttribute("action", addSubmissionId(form, form.getAttribute("action") ?? "", new FormData(form)));
}

// htmx fires this after the user has accepted any `hx-confirm` dialog.
function handleRequestStart({ detail: { ctx } }) {
  const form = ctx.sourceElement;
  if (!(form instanceof HTMLFormElement) || ctx.request.method !== "POST") return;
  ctx.request.action = addSubmissionId(form, ctx.request.action, ctx.request.body);
  pendingForms.set(ctx, form);
  recordSubmission();
}

function handleRequestEnd({ detail: { ctx } }) {
  const form = pendingForms.get(ctx);
  // After a redirect the form stays pending until the next page replaces it.
  if (!form || ctx.hx?.redirect) return;
  pendingForms.delete(ctx);
  // The server rejects a form with a notice and status 200, so an error status is a proxy's.
  const isAnswered = ctx.text !== undefined && ctx.response.status < 400;
  if (isAnswered) unansweredSubmissions.delete(form);
  dispatchEvent(new CustomEvent("submissionend", { detail: { form, target: ctx.target, isAnswered } }));
  // htmx removes the class `htmx-request` after this event.
  queueMicrotask(scheduleMeasurement);
}

addEventListener("submit", handleSubmit, { capture: true });
addEventListener("htmx:before:request", handleRequestStart);
addEventListener("htmx:finally:request", handleRequestEnd);
// A page that the Back button restores starts afresh.
addEventListener("pagehide", () => {
  unansweredSubmissions = new WeakMap();
  pendingForms.clear();
});
