# Mends lowdown's roff.

# A terminal has no constant-width font, and man pages show literal text in bold.
s/\\f(C|\(C[RB]|\[C[RB]?\])/\\fB/g
/^\.ft( C[RB]?)?$/d

# Paths and flags must not be hyphenated or spread out.
/^\.TH /a .nh\n.ad l

# A heading starts a paragraph by itself.
/^\.S[HS] /{
  n
  /^\.[LP]P$/d
}
