"""Ollama's `/api/embed`."""

from array import array
from collections.abc import Sequence

import aiohttp

from mcpolly.events.vector_math import blend
from mcpolly.handlers.knowledge.embedders import Away, Embedded, Embedder

_TIMEOUT = aiohttp.ClientTimeout(total=120, sock_connect=3)
_SHORTEST = 64


class Ollama(Embedder):
    batch = 4

    def __init__(self, url: str, model: str) -> None:
        super().__init__()
        self.name, self.ollama_model = f"ollama/{model}", model
        self._url = f"{url.rstrip('/')}/api/embed"
        self._client: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def _embed(self, texts: Sequence[str]) -> Embedded:
        try:
            vectors = await self._vectors(texts)
            [size] = set(map(len, vectors))
        except aiohttp.ClientError:
            raise Away("Ollama cannot be reached. Start it, or check OLLAMA_URL.") from None
        except KeyError, TypeError, ValueError:
            raise Away("OLLAMA_URL answered, but not with a vector for each text.") from None
        return Embedded(str(size), vectors)

    async def _vectors(self, texts: Sequence[str]) -> list[bytes]:
        self._client = self._client or aiohttp.ClientSession(timeout=_TIMEOUT)
        # By default Ollama drops the end of a long text without a word.
        body = {"model": self.ollama_model, "input": list(texts), "truncate": False}
        async with self._client.post(self._url, json=body) as reply:
            if reply.status == 200:
                found = (await reply.json(content_type=None))["embeddings"]
                return [blend([(1, it)]) for it, _ in zip(found, texts, strict=True)]
        if reply.status == 400 and len(texts) > 1:
            return [it for text in texts for it in await self._vectors([text])]
        if reply.status == 400 and len(text := texts[0]) > _SHORTEST:
            halves = await self._vectors([text[: len(text) // 2], text[len(text) // 2 :]])
            return [blend((1, array("f", it)) for it in halves)]
        if reply.status == 404:
            raise Away(f"Ollama does not have the model. Run `ollama pull {self.ollama_model}`.")
        raise Away(f"Ollama answered {reply.status}. Its own log says why.")
