"""One reader for each format of manual. Each turns a file into a tree of drafts."""
