# Mends lowdown's roff. Run it with -z, so that a pattern can span lines.

# A terminal has no constant-width font, and man pages show literal text in bold.
s/\\f(C|\(C[RB]|\[C[RB]?\])/\\fB/g
s/\n\.ft( C[RB]?)?\n/\n/g

# The usual macro for a definition. lowdown moves up a line instead, which fails at a page break.
s/\n\.[LP]P\n([^\n]*)\n\.if n \\\n\.sp -1v\n\.if t \\\n\.sp -0\.25v\n\.IP "" 5n\n/\n.TP\n\1\n/g

# A heading starts a paragraph by itself.
s/\n\.(S[HS])\n/\n.\1 /g
s/(\n\.S[HS] [^\n]*)\n\.[LP]P/\1/g

# Flags and paths must survive being copied: no typographic hyphens, no hyphenation and no spreading.
:hyphens
s/(\n([^.\n][^\n]*)?[^\\\n]|\n)-/\1\\-/g
t hyphens
s/\n\.TH [^\n]*/&\n.nr HY 0\n.nh\n.ad l/
