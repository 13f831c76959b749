"""A chat over server-sent events: `uvicorn examples.chat_server:app`, with CHATLANE_MODEL set to choose a model.

When a client disconnects, the stream is closed, which closes the call to the vendor.
"""

import json
import os
from contextlib import aclosing

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from chatlane import init_chat_model
from chatlane.exceptions import ModelError
from chatlane.messages import AIMessage, AnyMessage

app = FastAPI()
model = init_chat_model(os.environ.get("CHATLANE_MODEL", "local"))


class Conversation(BaseModel):
    messages: list[AnyMessage]


@app.post("/chat")
async def chat(conversation: Conversation) -> AIMessage:
    return await model.ainvoke(conversation.messages)


@app.post("/chat/stream")
async def chat_stream(conversation: Conversation) -> StreamingResponse:
    async def events():
        try:
            async with aclosing(model.astream(conversation.messages)) as chunks:
                async for chunk in chunks:
                    yield f"data: {chunk.model_dump_json()}\n\n"
        except ModelError as error:  # the status has gone out, so the client must be told in the stream
            yield f"event: error\ndata: {json.dumps(type(error).__name__)}\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")
