# shellcheck shell=bash
# Installs what the tests and the lints need. Sourced from the repository's root.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/pitot
venv=$cache/venv
page=crates/pitot-server/page
python=${PYTHON:-python3}
# Debian keeps servers off an ordinary user's PATH.
PATH=$PATH:/usr/sbin

has() { command -v "$1" >/dev/null; }

# Each program from conda-forge has a folder of its own in the cache.
has_conda_program() { [[ -x $cache/$1/bin/$1 ]] || has "$1"; }

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

missing_packages() {
    has cc || echo build-essential
    has nats-server || echo nats-server
    has postgres || compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null || echo postgresql
    has pgbouncer || echo pgbouncer
    has mariadbd || echo mariadb-server
    "$python" -c 'import ensurepip' 2>/dev/null || echo python3-venv
    has "${CHROMIUM:-chromium}" || echo chromium
    has faketime || echo faketime
    has npm || echo npm
    has nginx || echo nginx
    has promtool || echo prometheus
    has curl || echo curl
    has git || echo git
    has ip || echo iproute2
    has jq || echo jq
    has openssl || echo openssl
    has shellcheck || echo shellcheck
}

install_packages() {
    local packages
    mapfile -t packages < <(missing_packages)
    ((${#packages[@]})) || return 0
    echo "Installing ${packages[*]}"
    if ! has apt-get; then
        echo "There is no apt-get here: install these with your package manager, then run this again." >&2
        return 1
    fi
    as_root apt-get -qq update
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends "${packages[@]}" >/dev/null
}

install_python_environment() {
    local folder=$1 requirements=$2
    # The copy is made last, so an interrupted or outdated installation is made again.
    if [[ -x $folder/bin/python ]] && cmp -s "$requirements" "$folder/requirements.txt"; then return; fi
    echo "Installing $requirements in $folder"
    "$python" -m venv --clear "$folder"
    "$folder/bin/pip" install --quiet uv==0.13.15
    "$folder/bin/uv" pip install --quiet --no-cache --python "$folder/bin/python" -r "$requirements"
    cp "$requirements" "$folder/requirements.txt"
}

# Installs packages in a folder of their own, which a scenario adds to the PYTHONPATH of the main environment.
install_python_packages() {
    local folder=$1 requirements=$2
    cmp -s "$requirements" "$folder/requirements.txt" && return
    echo "Installing $requirements in $folder"
    rm -rf "$folder"
    "$venv/bin/uv" pip install --quiet --no-cache --python "$venv/bin/python" --no-deps --target "$folder" -r "$requirements"
    cp "$requirements" "$folder/requirements.txt"
}

install_page_tools() {
    cmp -s $page/package-lock.json $page/node_modules/installed-lock.json && return
    echo "Installing the page's tools in $page/node_modules"
    npm --prefix $page ci --silent --no-audit --no-fund
    cp $page/package-lock.json $page/node_modules/installed-lock.json
}

# Installs the npm packages that scripts/NAME pins, in the cache's folder of that name.
install_node_packages() {
    local pinned=scripts/$1 folder=$cache/$1
    cmp -s "$pinned/package-lock.json" "$folder/node_modules/installed-lock.json" && return
    echo "Installing $pinned/package.json in $folder"
    mkdir -p "$folder"
    cp "$pinned/package.json" "$pinned/package-lock.json" "$folder"
    npm --prefix "$folder" ci --silent --no-audit --no-fund --ignore-scripts
    cp "$pinned/package-lock.json" "$folder/node_modules/installed-lock.json"
}

install_from_conda() {
    local program=$1 package=$2 conda
    has_conda_program "$program" && return
    for conda in micromamba mamba conda; do
        has "$conda" || continue
        echo "Installing $package in $cache/$program"
        rm -rf "${cache:?}/$program"
        "$conda" create --yes --quiet --prefix "$cache/$program" --override-channels -c conda-forge "$package" && return
    done
    if [[ ${CI-} == true ]]; then
        echo "$package could not be installed, and CI skips nothing: it needs micromamba, mamba or conda." >&2
        return 1
    fi
}

# Installs in the background, so that the caller can compile meanwhile.
begin_setup() {
    # Compiling needs the C compiler, and a password prompt would be lost among cargo's lines.
    if ! has cc || ((EUID != 0)); then install_packages; fi
    mkdir -p "$cache"
    (
        flock 9
        install_packages 9>&-
        install_python_environment "$venv" scripts/requirements.txt
        install_python_environment "$cache/airflow2" scripts/requirements-airflow2.txt
        install_python_packages "$cache/kubernetes-provider" scripts/requirements-kubernetes.txt
        install_python_packages "$cache/openlineage" scripts/requirements-openlineage.txt
        install_python_packages "$cache/cloud-packages" scripts/requirements-cloud.txt
        install_node_packages azurite
        install_page_tools
        install_from_conda etcd etcd
        install_from_conda kube-apiserver kubernetes-server
        install_from_conda helm kubernetes-helm
        install_from_conda minio minio-server
        install_from_conda docker-compose docker-compose
        install_from_conda vault vault
    ) 9>"$cache/setup.lock" &
    setup_pid=$!
    # A failed compilation must not leave a package manager at work behind the prompt.
    trap wait EXIT
}

finish_setup() { wait "$setup_pid"; }
