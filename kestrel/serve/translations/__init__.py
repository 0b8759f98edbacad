"""OpenAI's Responses and Anthropic's Messages, as translations onto the chat route (day 30)."""
