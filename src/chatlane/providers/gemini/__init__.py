"""Gemini's generateContent, version v1beta."""
