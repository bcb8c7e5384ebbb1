#!/bin/bash
# Makes NAME.crt and NAME.key for each kind of certificate, in the current folder.
set -euo pipefail
umask 077

curve=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes)

# NAME COMMON_NAME KEY_OPTION...
self_signed() {
    openssl req -x509 -days 2 -keyout "$1.key" -out "$1.crt" -subj "/CN=$2" "${@:3}"
}

# NAME COMMON_NAME ISSUER DAYS [EXTENSION]. Without an extension it is of X.509 version 1, as in PostgreSQL's manual.
issue() {
    local options=(-CA "$3.crt" -CAkey "$3.key" -CAcreateserial -days "$4")
    if (($# > 4)); then
        echo "$5" >"$1.extensions"
        options+=(-extfile "$1.extensions")
    fi
    openssl req -new "${curve[@]}" -keyout "$1.key" -out "$1.csr" -subj "/CN=$2"
    openssl x509 -req -in "$1.csr" -out "$1.crt" "${options[@]}"
    # The issuer goes along, as a server would send it.
    cat "$3.crt" >>"$1.crt"
}

self_signed root authority -newkey rsa:2048 -nodes
self_signed wrong authority "${curve[@]}"
self_signed self db.test "${curve[@]}"
issue plain db.test root 2
issue client by_certificate root 2
issue middle middle root 2 basicConstraints=CA:TRUE
issue chained unused middle 2 'subjectAltName=DNS:*.test,IP:127.0.0.1'
issue renamed db.test root 2 subjectAltName=DNS:other.test
issue expired db.test root 0
issue unauthorised db.test plain 2
issue for_clients db.test root 2 extendedKeyUsage=clientAuth
issue limited limited root 2 $'basicConstraints=CA:TRUE\nnameConstraints=critical,permitted;DNS:example.com'
issue off_limits db.test limited 2 subjectAltName=DNS:db.test
