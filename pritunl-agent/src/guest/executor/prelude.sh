# Sourced before a shell block, by bash or any POSIX shell, with __pci_state set to a path.
# It uses builtins only, and assumes nothing about the options, IFS, PATH or descriptors that
# the block will set.

# Writes the directory and the exports, each followed by a NUL. Subshells have no say.
__pci_save() {
    command read -r __pci_stat </proc/self/stat || return 0
    case $__pci_stat in "$$ "*) ;; *) return 0 ;; esac
    __pci_export_large
    {
        command pwd || :
        command printf '\0'
        command export -p
        command printf '\0'
    } >|"$__pci_state" || :
    __pci_hide_large
}

__pci_return() {
    return "$1"
}

# A block may replace the EXIT trap, so `exit` saves too. A bare `exit` must still see `$?`.
__pci_exit() {
    {
        __pci_status=$?
        set +x
    } 2>/dev/null
    __pci_save 2>/dev/null || :
    __pci_return "$__pci_status" && command exit "$@"
    command exit "$@"
}

if [ -n "${BASH_VERSION-}" ] && ! shopt -qo posix; then
    eval 'exit() { __pci_exit "$@"; }'
    trap '{ case $- in *e*) __pci_save || : ;; esac; } 2>/dev/null' ERR
else
    alias exit=__pci_exit
fi
trap '{ __pci_save || :; } 2>/dev/null' EXIT
