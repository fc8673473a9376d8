# Wraps a bundle that build.sh has laid out. package.sh defines the macros.
# The name and the paths follow the PostgreSQL project's RPMs, wherever this is built.
%global pg_home /usr/pgsql-%{pg_major}
# The library goes in as it is, like that of the other packages.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none

Name: distid_%{pg_major}
Version: %{distid_version}
Release: 1
Summary: %{distid_summary}
License: MIT
Requires: postgresql%{pg_major}-server
# Loaded at run time, which rpmbuild cannot see.
Requires: libpq.so.5()(64bit)
AutoProv: no
Prefix: %{pg_home}/lib
Prefix: %{pg_home}/share/extension
Prefix: /usr/share/licenses

%description
Run CREATE EXTENSION distid, and give the server its distid.worker_id.
No restart is needed.

%install
install -D -m 755 -t %{buildroot}%{pg_home}/lib %{bundle}/lib/*
install -D -m 644 -t %{buildroot}%{pg_home}/share/extension %{bundle}/extension/*
install -D -m 644 -t %{buildroot}/usr/share/licenses/%{name} %{bundle}/LICENSE

%files
%{pg_home}/lib/*
%{pg_home}/share/extension/*
%license /usr/share/licenses/%{name}
