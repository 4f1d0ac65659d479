"""The rules that all formats share: opening a model, applying the user's options, and writing it."""
