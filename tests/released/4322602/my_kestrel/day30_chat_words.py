from __future__ import annotations
from kestrel.serve.job import Update
from typing import Any


Json = dict[str, Any]


def words(self, update: Update) -> Json:
    role = {"role": "assistant", "refusal": None} if update.first else {}
    return {"delta" if self.body.stream else "message": role | {"content": update.text}}


chat_words = words
