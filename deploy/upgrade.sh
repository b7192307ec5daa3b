#!/bin/sh
# Upgrade MCPolly, and roll back if the new release does not come up. --help lists the settings.
exec "${PYTHON:-$(command -v python3.14 || echo python3)}" -B "$(dirname "$0")/installer" upgrade "$@"
