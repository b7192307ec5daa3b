#!/bin/sh
# Install MCPolly and start it. --help lists the settings.
exec "${PYTHON:-$(command -v python3.14 || echo python3)}" -B "$(dirname "$0")/installer" install "$@"
