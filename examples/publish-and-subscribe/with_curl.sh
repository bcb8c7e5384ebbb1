#!/usr/bin/env bash
# Publishes an event over HTTP, and follows the stream until the run that it caused has ended. Needs curl and jq.
set -euo pipefail

id=${1:?usage: with_curl.sh ID ROWS} rows=${2:?usage: with_curl.sh ID ROWS}
url=${PITOT_URL:-$(cat .pitot/address)}
token=${PITOT_TOKEN:-$(cat .pitot/token)}

api() {
    # Read from a file, the token does not show in the list of processes.
    curl --silent --show-error --fail --header @<(echo "Authorization: Bearer $token") "$url/api/v1/$1" "${@:2}"
}

# Exits if the run that claimed the event has ended.
exit_if_ended() {
    local run_id state
    run_id=$(api events --get --data dataset=orders --data-urlencode "id=$id" |
        jq -r '.items[0].fates[] | select(.dag == "load_orders") | .run_id // empty | @uri')
    [[ $run_id ]] || return 0
    state=$(api "dags/load_orders/runs/$run_id" | jq -r .state)
    [[ $state == success || $state == failed ]] || return 0
    echo "load_orders $run_id $state"
    if [[ $state == success ]]; then exit 0; else exit 1; fi
}

# Subscribe before publishing, so that nothing is missed. The stream is open once its headers begin to come.
exec 3< <(exec curl --silent --show-error --fail --no-buffer --dump-header - \
    --header @<(echo "Authorization: Bearer $token") "$url/api/v1/stream?kind=run&dag=load_orders")
follower=$!
trap 'kill "$follower" 2>/dev/null || true' EXIT
read -r _ <&3

event=$(jq -n --arg id "$id" --argjson rows "$rows" '{dataset: "orders", id: $id, extra: {rows: $rows}}')
api events --data "$event" >/dev/null

# An id that was published before starts nothing, and its run may be over.
exit_if_ended
while read -r line <&3; do
    if [[ $line =~ pitot\.run\.(success|failed) ]]; then exit_if_ended; fi
done
echo "the stream ended before the run did; run this again with the same id" >&2
exit 1
