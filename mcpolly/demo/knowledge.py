"""The demo's documents, about the shop that its agents work on."""

from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.knowledge.indexing import index_document
from mcpolly.handlers.recorder import Recorder

_CHECKOUT = """# Checkout

## Goals

A returning customer pays in under a minute, without typing an address again.

## Declined cards

Keep the basket, say that the bank refused the payment, and offer another method.
"""
_REFUNDS = """
## Refunds

Money goes back to the original method within five working days. Partial refunds are allowed.
"""
_GATEWAY = """# Payment gateway

## Retries

| Error | Action |
|---|---|
| `ERR_CONN_RESET` | Try again up to three times, with the same idempotency key |
| `ERR_CARD_DECLINED` | Never try again |

## Currencies

Amounts are whole minor units. An order without a `currency` is refused when it is created.

## 内部文档

网关的超时时间为五秒，超时后按照重试规则处理。
"""


async def add_documents(recorder: Recorder) -> None:
    for source_type, name, content in (
        ("prd", "demo/checkout.md", _CHECKOUT),
        ("prd", "demo/checkout.md", _CHECKOUT + _REFUNDS),
        ("design", "demo/gateway.md", _GATEWAY),
    ):
        document = {"source_type": source_type, "source_name": name, "content": content}
        await index_document(recorder, HOST, document | {"wait_seconds": 0})
