from tests.support.learning import filter_requests


def list_tool_results(request):
    """Return (text, is_error) for each tool result in `request`, in either protocol."""
    results = []
    for message in request.body["messages"]:
        if message["role"] == "tool":
            results.append((message["content"], message["content"].startswith("Error: ")))
        elif isinstance(message["content"], list):
            blocks = [block for block in message["content"] if block["type"] == "tool_result"]
            results += [(block["content"], block["is_error"]) for block in blocks]
    return results


def call_tools(chat, model, *calls, question="Please look that up.", answer="Here it is."):
    """Send `question`, have the model make `calls` and then `answer`, and return the reply and the tool results."""
    model.queue_tool_calls(*calls, text="")
    model.queue_reply(answer)
    reply = chat.send(question)
    return reply, list_tool_results(filter_requests(model, None)[-1])


def call_tool(chat, model, name, **arguments):
    [(text, is_error)] = call_tools(chat, model, (name, arguments))[1]
    assert not is_error, text
    return text
