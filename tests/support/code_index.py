"""The code tools on a real index, without an engine."""

from dataclasses import replace

from agent_tui.extensions.code.extension import CodeExtension, FindSymbol, Outline, SearchCode
from agent_tui.extensions.code.search import CodeSearch
from agent_tui.models.embeddings.protocol import EmbedderUnavailable
from agent_tui_sandboxes.code_index.index import CodeIndex
from tests.support.tools import ToolRunner

TOPICS = ({"money", "invoice", "payment"}, {"picture", "thumbnail", "image"}, {"login", "password"})


class TopicEmbedder:
    """Knows a few synonyms, and nothing else."""

    name = "topics"

    def __init__(self):
        self.is_ready = True
        self.failure = None
        self.texts = []

    async def embed(self, texts):
        if self.failure:
            raise EmbedderUnavailable(self.failure)
        self.texts += texts
        return [[*(float(any(word in text for word in topic)) for topic in TOPICS), 0.1] for text in texts]


class CodeToolRunner(ToolRunner, CodeExtension):
    """Files whose paths are in `hidden` are hidden."""

    def __init__(self, folder):
        super().__init__(folder)
        self.hidden = set()
        self.files = replace(
            self.files, is_hidden=lambda path: self.files.workspace.display(path) in self.hidden
        )
        self.cache_folder = folder / "cache"
        self.embedder = TopicEmbedder()
        for tool in (FindSymbol, Outline, SearchCode):
            self.registry.add(tool)
        self._open()

    def _open(self):
        self.index = CodeIndex(self.files, self.cache_folder)
        self.search = CodeSearch(self.index, self.embedder)

    @property
    def code_index(self):
        return self.index

    async def search_code(self, question, files, under):
        return await self.search.search(question, files, under)

    def context(self):
        return replace(super().context(), services=[self])

    async def find(self, name, **arguments):
        return await self.text("find_symbol", name=name, **arguments)

    async def reopen(self):
        """As in a later session."""
        await self.search.close()
        await self.index.close()
        self._open()

    async def close(self):
        await self.search.close()
        await self.index.close()
        await super().close()
