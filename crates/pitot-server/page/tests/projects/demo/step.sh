# Stands in for real work: step.sh STEP DAY SECONDS. A file faults/STEP-DAY makes one try fail with its text.
echo "$1: starting for $2"
echo "$1: reading landing/orders/$2.csv"
for part in 1 2 3 4 5 6; do
  echo "$1: part $part of 6, $((8100 + part * 137)) rows"
done
sleep "$3"
cd "$PITOT_DAG_FOLDER" || exit
if [ -e "faults/$1-$2" ]; then
  cat "faults/$1-$2" && rm "faults/$1-$2"
  exit 1
fi
echo "$1: done, 51477 rows"
