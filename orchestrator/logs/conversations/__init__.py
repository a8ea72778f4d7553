"""Reads agents' logged conversations, in OpenAI's, Anthropic's and OpenTelemetry's forms."""
