# Turns Markdown from docs/ into Markdown that suits a man page.

function print_row(    column) {
  printf "%s\n:", cell[2]
  for (column = 3; column < columns; column++) {
    if (cell[column] == "") continue
    # The last column explains; those before it need their names.
    if (column < columns - 1) printf " %s: %s.", header[column], cell[column]
    else printf " %s", cell[column]
  }
  printf "\n\n"
}

/^```/ { in_code = !in_code; $0 = "```" }
in_code { print; next }

# A link becomes the name of the installed page.
{
  while (match($0, /\[[^][]*\]\([^()]*\)/)) {
    split(substr($0, RSTART + 1, RLENGTH - 2), link, /\]\(/)
    sub(/#.*/, "", link[2])
    page = "/usr/share/doc/novanode/docs/" link[2]
    text = link[2] == "" ? link[1] : link[1] == link[2] ? page : link[1] " (" page ")"
    $0 = substr($0, 1, RSTART - 1) text substr($0, RSTART + RLENGTH)
  }
}

# A table would be too wide for a terminal, so it becomes a list of definitions.
/^\|/ {
  gsub(/ *\| */, "|")
  if (!columns) columns = split($0, header, "|")
  else if ($0 !~ /^[|-]*$/) { split($0, cell, "|"); print_row() }
  next
}
{ columns = 0 }

# lowdown sees a list only after an empty line.
/^- / && !in_list { print "" }
{ in_list = /^- / || (in_list && /^ /) }

/^## / { print toupper(substr($0, 2)); next }
/^### / { print substr($0, 2); next }
{ print }
