from agent_tui.extensions.code.extension import CodeExtension
from tests.support.interface import interface


async def test_a_definition_is_offered_and_goes_in_with_its_place(repo):
    repo.commit({"shop.py": "class Basket:\n    def add(self): pass\n", "vault.py": "def add_key(): pass\n"})
    async with interface(repo, deny=["read(vault.py)"]) as user:
        await user.engine.extension(CodeExtension).code_index.ask(lambda view: None)
        await user.type("explain @add")
        await user.sees("Basket.add", "method  shop.py:2")
        assert "add_key" not in user.screen
        await user.press("tab")
        await user.until(lambda: user.draft == "explain `Basket.add` (shop.py:2) ")


async def test_a_file_of_that_name_comes_before_a_definition(repo):
    repo.commit({"basket.py": "class Basket: pass\n"})
    async with interface(repo) as user:
        await user.engine.extension(CodeExtension).code_index.ask(lambda view: None)
        await user.type("@bask")
        await user.sees("class  basket.py:1")
        await user.press("tab")
        await user.until(lambda: user.draft == "@basket.py ")
