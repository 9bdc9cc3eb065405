include(GNUInstallDirs)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
install(TARGETS quorate)
install(FILES deploy/systemd/quorate.service DESTINATION lib/systemd/system)
install(FILES deploy/systemd/quorate.toml deploy/prometheus/alerts.yml
        DESTINATION ${CMAKE_INSTALL_DATADIR}/quorate)
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)
install(FILES ${PROJECT_BINARY_DIR}/broker/management/console/licenses.txt
        DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME console-licenses.txt)
# Only in the package, since `cmake --install` would overwrite an edited file.
install(FILES deploy/systemd/quorate.toml DESTINATION /etc/quorate COMPONENT settings EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_ALL program settings)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_CONTACT "Quorate maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "clustered AMQP 0-9-1 message broker")
set(CPACK_PACKAGE_DESCRIPTION
    "Quorate serves RabbitMQ's clients and tools, and replicates every durable\nqueue through Raft.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS passwd)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst postrm prerm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/deploy/debian/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
