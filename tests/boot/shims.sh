# shellcheck shell=bash
# Every shim, chosen by the name under which it is called. It answers from the files in $WORLD.
set -u
cd "$WORLD" || exit 99
program=${0##*/}
(IFS=$'\t' && echo "$program"$'\t'"$*") >>calls

listed() { [[ -e $1 && " $(<"$1") " == *" $2 "* ]]; } # FILE WORD
refuse() { echo "$1" >&2 && exit 1; }

# True as many times as the file says.
still() {
  [[ -e $1 ]] && (($(<"$1") > 0)) && echo $(($(<"$1") - 1)) >"$1"
}

private_address() {
  [[ -e private && ! -e unconfigured ]] && ! still late_address
}

number() { local IFS=. && read -r a b c d <<<"$1" && echo $((a << 24 | b << 16 | c << 8 | d)); }
within() { ((($(number "$1") ^ $(number "${2%/*}")) >> (32 - ${2#*/}) == 0)); }

# A line of `needs` is a package and one that it depends on.
drop() { sed -i "/^$2$/d" "$1"; } # FILE LINE
add() { grep -qxF "$2" "$1" || echo "$2" >>"$1"; }
needed() {
  local user
  grep -qxF "$1" automatic || return 0
  while read -r user; do
    if grep -qxF "$user" installed && needed "$user"; then return 0; fi
  done < <(sed -n "s/ $1$//p" needs)
  return 1
}

if [[ $program == apt-get ]]; then
  while [[ -e apt_hangs ]]; do command sleep 0.1; done
  while [[ $1 == -qy || $1 == -o || $1 == *::* ]]; do shift; done
fi

case "$program $*" in
'apt-get update') [[ ! -e lists_locked ]] ;;
'apt-get install --no-remove '*)
  ! listed unknown "$3" || refuse "E: Unable to locate package $3"
  add installed "$3"
  while read -r package; do
    grep -qxF "$package" installed || { add installed "$package" && add automatic "$package"; }
  done < <(sed -n "s/^$3 //p" needs)
  ;;
'apt-get -s autoremove') while read -r package; do needed "$package" || echo "Remv $package [1]"; done <installed ;;
'apt-get remove'*) for package in "${@:2}"; do drop installed "$package" && drop automatic "$package"; done ;;
'apt-mark auto '*) add automatic "$2" ;;
'apt-mark manual '*) drop automatic "$2" ;;
'dpkg '*'--configure -a') ;;
'dpkg-query '*) grep -qxF "$3" installed && echo installed ;;
'kubectl --kubeconfig='*'/agent/kubelet.kubeconfig annotate --overwrite node '*)
  [[ ! -e api_down ]] || refuse 'The connection to the server was refused'
  if [[ $6 == *=* ]]; then echo "$5 $6" >annotation; else rm -f annotation; fi
  ;;
'journalctl -qt k3s '*) [[ ! -e k3s_log ]] || cat k3s_log ;;

'swapoff -a' | 'sysctl '*) [[ ! -e broken_host ]] ;;
'uname -m') cat arch ;;
'hostname ') cat hostname ;;
'networkctl reload') rm -f unconfigured ;;
'systemctl is-active '*) [[ ! -e k3s_hangs ]] || refuse activating ;;
'systemctl '*) ;;

'nft -f -')
  cat >rules
  [[ ! -e bad_rules ]] || refuse 'Error: Could not process rule'
  ;;
'ip -4 route show default '*) [[ ! -e route ]] || cat route ;;
'ip -4 route replace default '*) echo "${*:4}" >route ;;
'ip -4 -o route get '*) echo "$5 via 172.31.1.1 dev eth0 src $(<public) uid 0 \\    cache" ;;
'ip -4 -o address show dev eth0') echo "2: eth0    inet $(<public)/32 scope global dynamic eth0" ;;
'ip -4 -o address show dev enp7s0') [[ -e unconfigured ]] || echo "3: enp7s0    inet 10.0.0.9/32" ;;
'ip -4 -o address show to '*)
  if private_address && within "$(<private)" "$6"; then
    echo "3: enp7s0    inet $(<private)/32 brd $(<private) scope global dynamic enp7s0"
  fi
  ;;

'curl '*--cacert*:6443/ping)
  address=${*: -1} address=${address#https://}
  listed peers "${address%:*}" || refuse 'curl: (7) Failed to connect'
  ;;
'curl '*--cacert*:6443/v1-k3s/config)
  cat >login
  ! still late_config || refuse 'curl: (22) error: 503'
  if [[ -e peer_encrypts ]]; then echo '{"EncryptSecrets":true}'; else echo '{"EncryptSecrets":false}'; fi
  ;;
'curl '*)
  url=${*: -1}
  if [[ ! -e download.${url##*/} ]] || still late_download; then refuse 'curl: (22) error: 404'; fi
  cp "download.${url##*/}" "${*: -2:1}"
  ;;

'k3s server --cluster-reset '*)
  printf '%s\n' "$AWS_ACCESS_KEY_ID" "$AWS_SECRET_ACCESS_KEY" >s3_keys
  mkdir -p "$SOVEREIGN_ROOT/var/lib/rancher/k3s/server/db"
  [[ ! -e restore_stopped ]] || exit 0
  listed snapshots "${3#*=}" || refuse 'failed to download snapshot from S3: The key does not exist.'
  touch "$SOVEREIGN_ROOT/var/lib/rancher/k3s/server/db/reset-flag"
  mkdir -p "$SOVEREIGN_ROOT/var/lib/rancher/k3s/server/db/etcd/member/snap"
  [[ ! -e database ]] || cp database "$SOVEREIGN_ROOT/var/lib/rancher/k3s/server/db/etcd/member/snap/db"
  ;;

'kubectl get --raw /readyz') ! still late_api || refuse 'The connection to the server was refused' ;;
'kubectl -n kube-system get configmap sovereign-boot '*) [[ ! -e recorded ]] || cat recorded ;;
'kubectl apply '*' -f -') tr -d '\n' >>records && echo >>records ;;
'kubectl apply '*)
  file=${*: -1} object=${file##*/} object=${object#[0-9][0-9]-} object=${object%.yaml}
  ! listed refused "$object" || refuse "$(<refusal)"
  cp "$file" "object.$object" && echo "apply $object" >>events
  ;;
'kubectl get -f '*)
  ! still flaky_reads || refuse 'etcdserver: request timed out'
  object=${3##*/} object=${object#[0-9][0-9]-} object=${object%.yaml}
  [[ ! -e object.$object ]] || echo "$object"
  ;;
'kubectl -n '*' get secret -l owner=helm,name='*',status=deployed -o name')
  chart=${6#*name=} chart=${chart%%,*}
  if grep -qs "targetNamespace: $2$" "object.HelmChart-$chart" && ! listed held "$chart" && ! still late_chart; then
    echo "secret/sh.helm.release.v1.$chart.v1" && echo "deployed $chart" >>events
  fi
  ;;
'kubectl -n kube-system get daemonset/cilium '*) listed held agent || { echo 1 && echo 'ready agent' >>events; } ;;
'kubectl -n kube-system annotate --overwrite helmchart '*) echo "annotate $6 $7" >>events ;;
'kubectl get storageclass '*)
  listed classes "$3" || refuse "Error from server (NotFound): storageclasses \"$3\" not found"
  if (($# == 3)); then echo "class $3" >>events; elif [[ ! -e not_default ]]; then echo true; fi
  ;;
'kubectl annotate --overwrite storageclass '*)
  echo "annotate $4 $5" >>events
  [[ -e stubborn_class ]] || rm not_default
  ;;
*) echo "$program $*" >>unexpected && exit 98 ;;
esac
