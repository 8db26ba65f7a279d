# shellcheck shell=bash
# Completion of convene(1). Names come from the directory, so it never blocks on a daemon.

# Offers those of the candidates after $1 that begin with it. They are never expanded.
_convene_offer() {
  local typed=$1 candidate quoted
  shift
  for candidate; do
    printf -v quoted %q "$candidate"
    [[ $quoted == "$typed"* || $candidate == "${typed#[\"\']}"* ]] && COMPREPLY+=("$quoted")
  done
  return 0
}

_convene_offer_paths() {
  compopt -o filenames 2>/dev/null
  mapfile -t COMPREPLY < <(compgen -A "$1" -- "$2")
}

_convene_offer_names() {
  local file
  for file in "$2"/*; do
    [[ -f $file ]] && _convene_offer "$1" "${file##*/}"
  done
}

_convene() {
  local typed=${COMP_WORDS[COMP_CWORD]} directory=${CONVENE_DIR:-/dev/shm/convene-$EUID}
  local command='' name='' option='' word at
  COMPREPLY=()
  [[ $typed == = ]] && typed=''

  for ((at = 1; at < COMP_CWORD; at++)); do
    word=${COMP_WORDS[at]}
    if [[ $word == [=:] ]]; then # Bash splits "--dir=D" and "HOST:PORT" here.
      option=${option:-continued}
    elif [[ $option ]]; then
      [[ $option == --dir ]] && directory=$word
      option=''
    elif [[ $word == -- ]]; then
      if ((at + 1 == COMP_CWORD)); then
        _convene_offer_paths command "$typed"
      else
        _convene_offer_paths file "$typed"
      fi
      return
    elif [[ $word == -j || $word =~ ^--(dir|server|label|then|restarts|grace|leftovers|count|member|limit|slots|take|capacity|attempts|jobs|replace-within|linger|(appear-)?timeout|ttl|retry-for|reconnect-within|parties|tls-.*)$ ]]; then
      option=$word
    elif [[ $word != -* && ! $command ]]; then
      command=$word
    elif [[ $word != -* ]]; then
      name=$word
    fi
  done

  local options=(--help --dir --appear-timeout --server --tls-cert --tls-key --tls-ca --insecure --retry-for
    --reconnect-within)
  local running=(--label --grace --leftovers --timeout --ttl)
  case $command in
    '') options+=(--version) ;;
    create) options+=(--count --member --limit --replace-within --linger --exist-ok --fresh) ;;
    go) options+=("${running[@]}" --until-ready --then --restarts --stdin) ;;
    run) options+=("${running[@]}" --until-ready --then --restarts --start) ;;
    lock) options+=("${running[@]}" --slots --take --linger) ;;
    once) options+=(--grace --leftovers --timeout --ttl --linger) ;;
    arrive) options+=(--parties --member --label --timeout --linger --grace --leftovers --ttl) ;;
    put) options+=(--close --null --capacity --attempts --timeout --linger) ;;
    work) options+=(--jobs --label --grace --leftovers) ;;
    repair) options+=(--grace --leftovers --timeout) ;;
    wait) options+=(--timeout --fail-fast --keep-going) ;;
    set) options+=(--timeout --linger) ;;
    get) options+=(--wait --timeout) ;;
    ls | status) options+=(--json --watch) ;;
  esac

  if [[ $option == --dir ]]; then
    _convene_offer_paths directory "$typed"
  elif [[ $option == --tls-* ]]; then
    _convene_offer_paths file "$typed"
  elif [[ $option == --leftovers ]]; then
    _convene_offer "$typed" leave wait kill
  elif [[ $option == --then ]]; then
    _convene_offer_names "$typed" "$directory"
  elif [[ $option ]]; then
    return
  elif [[ $name && $command =~ ^(go|run|once|work|lock|repair)$ && $typed != --?* ]]; then
    COMPREPLY=(--)
  elif [[ $typed == -* ]]; then
    _convene_offer "$typed" "${options[@]}"
  elif [[ ! $command || $command == help ]]; then
    _convene_offer "$typed" create add expect 'done' go run once ready wait clear lock repair signal broadcast \
      arrive put work close set get ls status resize rm gc
  elif [[ ! $name && ! $command =~ ^(create|ready|ls|gc)$ ]]; then
    _convene_offer_names "$typed" "$directory"
  fi
  return 0
}

complete -F _convene convene
