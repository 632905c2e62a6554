# The CSV must hold the cells of the input: each is either bare or in quotes, with its own quotes doubled.
awk -F'|' -v csv="$(basename ./*.txt .txt).csv" '
    (getline line < csv) <= 0 { exit 1 }
    {
        sub(/\r$/, "", line)
        line = line ","
        for (i = 1; i <= NF; i++) {
            quoted = $i
            gsub(/"/, "\"\"", quoted)
            cell = (substr(line, 1, 1) == "\"" || $i ~ /[",]/ ? "\"" quoted "\"" : $i) ","
            if (index(line, cell) != 1) exit 1
            line = substr(line, length(cell) + 1)
        }
        if (line != "") exit 1
    }' ./*.txt
